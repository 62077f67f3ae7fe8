#include "pass/pass_team.hpp"

#include "device/profiler_range.hpp"
#include "pass/fault_search.hpp"
#include "support/bytes.hpp"

namespace sparsp {
namespace {

std::vector<int> lengths_of(const std::vector<std::vector<int>>& blocks) {
  std::vector<int> lengths(blocks.size());
  std::ranges::transform(blocks, lengths.begin(), count_of<std::vector<int>>);
  return lengths;
}

/// All of a run's masks from the data are of its kind.
MaskRule last_rule(const PassSetup& setup) {
  return setup.pattern.rule(setup.shape.steps - 1, setup.shape.layers - 1);
}

}  // namespace

/// What a rank needs to run its share of the tokens.
struct PassTeam::Worker {
  Worker(Device& own_device, const RankTokens& own_tokens)
      : device(own_device),
        tokens(own_tokens),
        patches(rows_as_wide_as(&TokenStream::input_width)),
        velocity(rows_as_wide_as(&TokenStream::output_width)),
        pinned(device.allocate_pinned(std::max(patches.bytes(), velocity.bytes()))) {}

  [[nodiscard]] Tensor rows_as_wide_as(int TokenStream::* width) const {
    return device.tensor(DType::f32, std::ssize(tokens.tokens),
                         std::ranges::max(tokens.sequence.streams, {}, width).*width);
  }

  void send(std::span<const float> latents) {
    auto* row = pinned.as<float>();
    for (const int token : tokens.tokens) {
      float* filled = row;
      if (token >= 0) {
        const Sequence::Place place = tokens.sequence.place_of(token);
        filled = std::copy_n(latents.data() + place.input_offset, place.stream.input_width, row);
      }
      row += patches.columns;
      std::fill(filled, row, 0.0F);
    }
    device.copy(patches.data, pinned.data(), patches.bytes(), Lane::compute);
  }

  /// The rows last until the next call.
  std::span<const float> fetch() {
    device.copy(pinned.data(), velocity.data, velocity.bytes(), Lane::compute);
    if (search) search->fetch();
    if (tracer) tracer->end_pass();
    device.synchronize();
    return {pinned.as<float>(), velocity.bytes() / sizeof(float)};
  }

  Device& device;
  RankTokens tokens;
  Tensor patches;
  Tensor velocity;
  Buffer pinned;
  WeightWorkspace workspace;
  WeightStream* stream = nullptr;
  std::unique_ptr<Transformer> transformer;
  std::optional<Tracer> tracer;
  std::optional<FaultSearch> search;
};

PassTeam::PassTeam(const Fabric& fabric, const PassSetup& setup, const PassOptions& options,
                   const AttentionShape& shape, const std::vector<std::vector<int>>& blocks,
                   const RankGroup& layout, int first_pass, int passes)
    : setup_(setup),
      first_pass_(first_pass),
      passes_(passes),
      team_({fabric.devices().begin() + layout.first_rank,
             fabric.devices().begin() + layout.first_rank + count_of(layout.topology.ranks)},
            layout.first_rank),
      transport_(fabric.connect(
          team_, TileMemory(shape, {.inputs = 4 * shape.heads * count_of(blocks) / team_.size()})
                     .bytes())),
      attention_(team_, *transport_,
                 {shape, lengths_of(blocks), layout.topology, layout.strategy, layout.home,
                  options.may_search, skipped_under(last_rule(setup)),
                  !options.only_splits_heads && depends_on_data(setup.pattern, setup.shape),
                  layout.link_has_time}),
      tokens_(team_.size()),
      guests_(team_.size()),
      workers_(team_.size()) {
  const auto append = [&](int block, std::vector<int>& tokens) {
    tokens.insert(tokens.end(), blocks[block].begin(), blocks[block].end());
    tokens.resize(round_up(count_of(tokens), shape.block_size), -1);
  };
  for (int block = 0; block < count_of(blocks); ++block) append(block, tokens_[layout.home[block]]);
  for (int rank = 0; rank < team_.size() && layout.strategy == Strategy::gather; ++rank) {
    for (const int block : guest_blocks(layout.home, rank)) append(block, guests_[rank]);
  }
}

PassTeam::~PassTeam() = default;

void PassTeam::prepare(int pieces, TelemetryQueue* events) {
  events_ = events;
  const TokenOrder& order = setup_.pattern.order;
  team_.run([&](int rank) {
    const int piece_blocks =
        std::max(1, ceil_div(count_of(tokens_[rank]) / order.block_size, pieces));
    auto& worker = workers_[rank] = std::make_unique<Worker>(
        team_.device(rank), RankTokens{.sequence = setup_.sequence,
                                       .block_size = order.block_size,
                                       .tokens = tokens_[rank],
                                       .piece_rows = std::int64_t{piece_blocks} * order.block_size,
                                       .guests = guests_[rank]});
    attention_.reserve(rank, last_rule(setup_));
    if (events != nullptr)
      worker->tracer.emplace(worker->device, team_.first_rank() + rank, *events);
  });
}

void PassTeam::drop_transformers() {
  streams_.clear();
  team_.run([&](int rank) {
    workers_[rank]->transformer.reset();
    workers_[rank]->workspace = {};
    workers_[rank]->stream = nullptr;
  });
}

void PassTeam::start_transformers(const LoadedWeights& weights) {
  if (team_.local_ranks().empty()) return;
  team_.run([&](int rank) {
    Worker& worker = *workers_[rank];
    const TransformerWeights& own = *weights[team_.first_rank() + rank];
    if (own.scratch_bytes > 0) worker.workspace.scratch = worker.device.allocate(own.scratch_bytes);
    worker.transformer = own.start({worker.device, worker.workspace}, worker.tokens,
                                   std::span(setup_.prompts).subspan(first_pass_, passes_));
  });
  const auto layers_of = [&](int rank) {
    return std::span(weights[team_.first_rank() + rank]->streamed);
  };
  std::map<double, std::vector<int>> by_share;
  for (const int rank : team_.local_ranks()) {
    if (!layers_of(rank).empty())
      by_share[weights[team_.first_rank() + rank]->streamed_share].push_back(rank);
  }
  for (const auto& [share, ranks] : by_share) {
    WeightStream& stream = streams_.emplace_back(team_, ranks, layers_of(ranks[0]));
    for (const int rank : ranks) {
      workers_[rank]->stream = &stream;
      workers_[rank]->workspace.arrived = &stream.arrived(rank);
    }
  }
}

void PassTeam::begin_searching() {
  team_.run(
      [&](int rank) { workers_[rank]->search.emplace(team_.device(rank), setup_.shape.layers); });
}

void PassTeam::write_faults(std::span<std::string> by_rank) const {
  for (const int rank : team_.local_ranks()) {
    const std::optional<FaultSearch>& search = workers_[rank]->search;
    if (const auto place = search ? search->earliest() : std::nullopt)
      by_rank[team_.first_rank() + rank] = raw_bytes_of(*place);
  }
}

void PassTeam::run_block(int rank, int step, int pass, int layer) {
  Worker& worker = *workers_[rank];
  if (worker.tracer) worker.tracer->begin_layer(layer);
  if (worker.stream != nullptr) {
    worker.stream->begin_layer(rank);
    note_wait(worker.device, Lane::compute);
  }
  LayerWork work = worker.transformer->block(layer);
  work.piece_rows = worker.tokens.piece_rows;
  work.has_next_layer = layer + 1 < setup_.shape.layers;
  if (worker.stream != nullptr)
    work.on_link_idle = std::bind_front(&WeightStream::fetch_next, worker.stream, rank);
  if (worker.search) work = worker.search->watched(work, pass, layer);
  attention_.attend(rank, setup_.pattern.rule(step, layer), work, work.output);
  if (events_ != nullptr && team_.leads(rank) && pass == 0)
    events_->add({step, layer, attention_.latest_plan()}, attention_.latest_errors());
}

void PassTeam::predict(const PassInput& input, std::span<std::vector<float>> velocities,
                       std::span<std::string> results,
                       const std::function<void()>& check_cancelled) {
  for (WeightStream& stream : streams_) stream.start();
  team_.run([&](int rank) {
    Worker& worker = *workers_[rank];
    for (int pass = 0; pass < passes_among(velocities); ++pass) {
      const ProfilerRange range("transformer pass");
      if (worker.tracer) worker.tracer->begin_pass(input.step, first_pass_ + pass);
      if (pass == 0) worker.send(input.latents);
      worker.transformer->embed(worker.patches, input.timesteps, input.first_prompt + pass);
      for (int layer = 0; layer < setup_.shape.layers; ++layer) {
        check_cancelled();
        run_block(rank, input.step, first_pass_ + pass, layer);
        // The device may still be at this layer, which finishes the one before.
        if (input.on_layer_done && layer >= 2 && pass + 1 == passes_among(velocities))
          input.on_layer_done(worker.device, layer - 2);
      }
      attention_.finish_pass(rank);
      worker.transformer->head(worker.velocity);
      const std::span<const float> rows = worker.fetch();
      place(rank, rows, velocities[first_pass_ + pass]);
      if (!results.empty()) results[team_.first_rank() + rank] += raw_bytes(rows);
    }
  });
}

void PassTeam::place_remote(std::span<const std::string> results,
                            std::span<std::vector<float>> velocities) const {
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (workers_[rank]) continue;
    const std::vector<float> rows = values_in<float>(results[team_.first_rank() + rank]);
    const int passes = passes_among(velocities);
    for (int pass = 0; pass < passes; ++pass) {
      const std::size_t count = rows.size() / passes;
      place(rank, std::span(rows).subspan(pass * count, count), velocities[first_pass_ + pass]);
    }
  }
}

void PassTeam::write_totals(std::span<std::string> by_rank) const {
  for (const int rank : team_.local_ranks()) {
    RankTotals totals{rank == 0 ? attention_.totals() : AttentionTotals()};
    for (int from = 0; from < team_.size(); ++from) {
      totals.tile_bytes_from.at(team_.first_rank() + from) =
          transport_->bytes_moved(Channel::tiles, from, rank);
      totals.mask_bytes += transport_->bytes_moved(Channel::mask_data, from, rank);
    }
    by_rank[team_.first_rank() + rank] = raw_bytes_of(totals);
  }
}

int PassTeam::passes_among(std::span<std::vector<float>> velocities) const {
  return std::min(passes_, count_of(velocities) - first_pass_);
}

void PassTeam::place(int rank, std::span<const float> rows, std::span<float> whole) const {
  const std::size_t width =
      std::ranges::max(setup_.sequence.streams, {}, &TokenStream::output_width).output_width;
  if (rows.size() != width * tokens_[rank].size())
    throw std::runtime_error("the processes disagree on where the tokens are");
  for (std::size_t row = 0; row < tokens_[rank].size(); ++row) {
    if (tokens_[rank][row] < 0) continue;
    const Sequence::Place place = setup_.sequence.place_of(tokens_[rank][row]);
    std::copy_n(&rows[row * width], place.stream.output_width, whole.data() + place.output_offset);
  }
}

}  // namespace sparsp
