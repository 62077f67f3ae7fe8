#include "pipeline/denoiser.hpp"

#include <fmt/core.h>

#include <future>
#include <numeric>
#include <utility>

#include "device/profiler_range.hpp"
#include "pipeline/fault_search.hpp"
#include "pipeline/weight_stream.hpp"
#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"
#include "support/bytes.hpp"

namespace sparsp {
namespace {

/// Processes wait for each other here once they have loaded, which slow disks can make long.
constexpr double kLoadingPatience = 15;

/// What a rank needs to run its share of the tokens.
struct Worker {
  Worker(Device& own_device, const Architecture& model, const RankTokens& own_tokens)
      : device(own_device),
        tokens(own_tokens),
        patches(device.tensor(DType::f32, std::ssize(tokens.tokens),
                              std::int64_t{volume_of(model.latents.patch)} * model.input_channels)),
        velocity(device.tensor(DType::f32, patches.rows, model.latents.token_values())),
        pinned(device.allocate_pinned(patches.bytes())) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { device.scratch() = {}; }

  void send(std::span<const float> latents) {
    auto* row = pinned.as<float>();
    for (const int token : tokens.tokens) {
      row = tokens.is_video(token)
                ? std::copy_n(&latents[token * patches.columns], patches.columns, row)
                : std::fill_n(row, patches.columns, 0.0F);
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
  std::unique_ptr<Transformer> transformer;
  std::optional<Tracer> tracer;
  std::optional<FaultSearch> search;
};

/// What one rank has measured.
struct RankTotals {
  AttentionTotals attention;  ///< Of its whole group, on the group's first rank.
  std::array<std::uint64_t, 64> tile_bytes_from{};
  std::uint64_t mask_bytes = 0;
};

/// [block]: its tokens, as RankTokens numbers them. The text starts a block of its own.
std::vector<std::vector<int>> blocks_of(const DenoiserInput& input) {
  const TokenOrder& order = input.pattern.order;
  std::vector<std::vector<int>> blocks;
  blocks.reserve(order.blocks());
  for (int block = 0; block < order.blocks(); ++block)
    blocks.emplace_back(order.block(block).begin(), order.block(block).end());
  for (int first = 0; first < input.joint_text_tokens; first += order.block_size) {
    auto& block = blocks.emplace_back(std::min(order.block_size, input.joint_text_tokens - first));
    std::iota(block.begin(), block.end(), volume_of(order.grid) + first);
  }
  return blocks;
}

std::vector<int> lengths_of(const std::vector<std::vector<int>>& blocks) {
  std::vector<int> lengths(blocks.size());
  std::ranges::transform(blocks, lengths.begin(), count_of<std::vector<int>>);
  return lengths;
}

/// The baselines move the same whatever the mask.
std::uint64_t bytes_of_baseline(Strategy strategy, const RunLayout& run) {
  const BlockMask mask = BlockMask::dense(count_of(run.home));
  const Plan plan = direct_plan(mask, run.shape, run.topology, strategy,
                                contiguous_homes(mask.blocks(), run.topology));
  return total_bytes(plan, Routing(plan, mask), run.shape);
}

}  // namespace

/// Ranks that run the passes from `first_pass` on together.
class Denoiser::Group {
 public:
  Group(const Denoiser& owner, const AttentionShape& shape,
        const std::vector<std::vector<int>>& blocks, const RankGroup& layout, int first_pass,
        int passes)
      : input_(owner.input_),
        first_pass_(first_pass),
        passes_(passes),
        team_(
            {owner.fabric_.devices().begin() + layout.first_rank,
             owner.fabric_.devices().begin() + layout.first_rank + count_of(layout.topology.ranks)},
            layout.first_rank),
        transport_(owner.fabric_.connect(
            team_, memory_for_tiles(4 * shape.heads * count_of(blocks) / team_.size(), shape))),
        attention_(team_, *transport_,
                   {shape, lengths_of(blocks), layout.topology, owner.options_.strategy,
                    layout.home, owner.options_.may_search}),
        tokens_(team_.size()),
        workers_(team_.size()) {
    for (int block = 0; block < count_of(blocks); ++block) {
      std::vector<int>& own = tokens_[layout.home[block]];
      own.insert(own.end(), blocks[block].begin(), blocks[block].end());
      own.resize(round_up(count_of(own), shape.block_size), -1);
    }
  }

  /// With start_transformers(), allocates all that the steps will need.
  void prepare(const Architecture& model, int pieces, TelemetryQueue* news) {
    news_ = news;
    const TokenOrder& order = input_.pattern.order;
    team_.run([&](int rank) {
      const int piece_blocks =
          std::max(1, ceil_div(count_of(tokens_[rank]) / order.block_size, pieces));
      auto& worker = workers_[rank] = std::make_unique<Worker>(
          team_.device(rank), model,
          RankTokens{order.grid, order.block_size, tokens_[rank], input_.first_frame_is_clean,
                     std::int64_t{piece_blocks} * order.block_size});
      attention_.reserve(rank,
                         input_.pattern.rule(input_.shape.steps - 1, input_.shape.layers - 1));
      if (news != nullptr) worker->tracer.emplace(worker->device, team_.first_rank() + rank, *news);
    });
  }

  void drop_transformers() {
    stream_.reset();
    team_.run([&](int rank) {
      workers_[rank]->transformer.reset();
      team_.device(rank).scratch() = {};
    });
  }

  void start_transformers(const LoadedWeights& weights) {
    if (team_.local_ranks().empty()) return;
    team_.run([&](int rank) {
      Worker& worker = *workers_[rank];
      const TransformerWeights& own = *weights[team_.first_rank() + rank];
      if (own.scratch_bytes > 0)
        worker.device.scratch() = worker.device.allocate(own.scratch_bytes);
      worker.transformer = own.start(worker.device, worker.tokens,
                                     std::span(input_.prompts).subspan(first_pass_, passes_));
    });
    const auto& streamed = weights[team_.first_rank() + team_.local_ranks()[0]]->streamed;
    if (!streamed.empty()) stream_.emplace(team_, streamed);
  }

  void begin_searching() {
    team_.run(
        [&](int rank) { workers_[rank]->search.emplace(team_.device(rank), input_.shape.layers); });
  }

  void write_faults(std::span<std::string> by_rank) const {
    for (const int rank : team_.local_ranks()) {
      const std::optional<FaultSearch>& search = workers_[rank]->search;
      if (const auto place = search ? search->earliest() : std::nullopt)
        by_rank[team_.first_rank() + rank] = text_of_value(*place);
    }
  }

  /// `results[rank]` receives a rank's own rows, if other processes need them.
  void predict(int step, float timestep, std::span<const float> latents,
               std::span<std::vector<float>> velocities, std::span<std::string> results,
               const std::function<void()>& check_cancelled) {
    team_.run([&](int rank) {
      Worker& worker = *workers_[rank];
      int pass = 0;
      const auto attend = [&](int layer, LayerWork work, const Matrix& output) {
        check_cancelled();
        if (worker.tracer) worker.tracer->begin_layer(layer);
        work.piece_rows = worker.tokens.piece_rows;
        if (stream_) {
          stream_->begin_layer(rank);
          note_wait(worker.device, Lane::compute);
          work.on_link_idle = std::bind_front(&WeightStream::fetch_next, &*stream_, rank);
        }
        if (worker.search) work = worker.search->watched(work, output, first_pass_ + pass, layer);
        attention_.attend(rank, input_.pattern.rule(step, layer), work, output);
        if (news_ != nullptr && team_.leads(rank) && first_pass_ + pass == 0)
          news_->add({step, layer, attention_.latest_plan()});
      };
      for (; pass < passes_among(velocities); ++pass) {
        const ProfilerRange range("transformer pass");
        if (worker.tracer) worker.tracer->begin_pass(step, first_pass_ + pass);
        if (pass == 0) worker.send(latents);
        worker.transformer->predict(worker.patches, timestep, pass,
                                    {attend, [&] { attention_.finish_pass(rank); }},
                                    worker.velocity);
        const std::span<const float> rows = worker.fetch();
        place(rank, rows, velocities[first_pass_ + pass]);
        if (!results.empty()) results[team_.first_rank() + rank] += text_of_values(rows);
      }
    });
  }

  void place_remote(std::span<const std::string> results,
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

  void write_totals(std::span<std::string> by_rank) const {
    for (const int rank : team_.local_ranks()) {
      RankTotals totals{rank == 0 ? attention_.totals() : AttentionTotals()};
      for (int from = 0; from < team_.size(); ++from) {
        totals.tile_bytes_from.at(team_.first_rank() + from) =
            transport_->bytes_moved(Cargo::tiles, from, rank);
        totals.mask_bytes += transport_->bytes_moved(Cargo::mask_data, from, rank);
      }
      by_rank[team_.first_rank() + rank] = text_of_value(totals);
    }
  }

 private:
  [[nodiscard]] int passes_among(std::span<std::vector<float>> velocities) const {
    return std::min(passes_, count_of(velocities) - first_pass_);
  }

  void place(int rank, std::span<const float> rows, std::span<float> whole) const {
    const int video_tokens = volume_of(input_.shape.grid);
    const std::size_t width = whole.size() / video_tokens;
    if (rows.size() != width * tokens_[rank].size())
      throw std::runtime_error("the processes disagree on where the tokens are");
    for (std::size_t row = 0; row < tokens_[rank].size(); ++row) {
      if (const int token = tokens_[rank][row]; token >= 0 && token < video_tokens)
        std::copy_n(&rows[row * width], width, &whole[token * width]);
    }
  }

  const DenoiserInput& input_;
  int first_pass_;
  int passes_;
  TelemetryQueue* news_ = nullptr;
  Team team_;
  std::unique_ptr<Transport> transport_;
  DistributedAttention attention_;
  std::vector<std::vector<int>> tokens_;  ///< [rank][row], or -1 where a row only fills its block.
  std::vector<std::unique_ptr<Worker>> workers_;
  std::optional<WeightStream> stream_;
};

Denoiser::Denoiser(const Fabric& fabric, const Architecture& model, DType type, DenoiserInput input,
                   DenoiserOptions options)
    : fabric_(fabric),
      model_(model),
      input_(std::move(input)),
      options_(std::move(options)),
      velocities_(input_.prompts.size()) {
  const VideoShape& shape = input_.shape;
  const TokenOrder& order = input_.pattern.order;
  const std::vector<std::vector<int>> blocks = blocks_of(input_);
  const int text_blocks = count_of(blocks) - order.blocks();
  PassShape pass = pass_shape(shape.heads, model.sizes.head_size, shape.layers,
                              model.sizes.mlp_width, order.block_size, type);
  pass.attention.text_blocks = text_blocks;
  pass.attention.wire = options_.wire;
  pass.attention.qk = options_.qk;
  const int all_passes = count_of(input_.prompts);
  const std::vector<RankGroup> layouts =
      arrange_ranks(typical_masks(input_.pattern, shape, text_blocks), pass, fabric.topology(),
                    options_.strategy, all_passes == 2 && options_.may_split_guidance,
                    options_.may_search && !depends_on_data(input_.pattern, shape));
  input_.pattern = with_text(input_.pattern, text_blocks);
  const int passes = all_passes / count_of(layouts);
  for (const RankGroup& layout : layouts) {
    groups_.push_back(std::make_unique<Group>(*this, pass.attention, blocks, layout,
                                              count_of(groups_) * passes, passes));
    groups_.back()->prepare(model, options_.pieces, options_.on_telemetry ? &news_ : nullptr);
  }
  if (options_.on_telemetry) {
    RunLayout run{fabric.names(), fabric.topology(), shape.steps,  all_passes,     shape.layers,
                  pass.attention, shape.grid,        order.tokens, layouts[0].home};
    run.ulysses_bytes = bytes_of_baseline(Strategy::ulysses, run);
    run.ring_bytes = bytes_of_baseline(Strategy::ring, run);
    options_.on_telemetry({run});
  }
}

Denoiser::~Denoiser() = default;

void Denoiser::drop_weights() {
  for (const auto& group : groups_) group->drop_transformers();
}

void Denoiser::use_weights(const LoadedWeights& weights) {
  for (const auto& group : groups_) group->start_transformers(weights);
  std::vector<std::string> nothing(weights.size());
  fabric_.complete(nothing, kLoadingPatience);
  if (!std::exchange(has_begun_, true)) news_.restart_clock();
}

std::span<std::vector<float>> Denoiser::predict(int step, float timestep,
                                                std::span<const float> latents, int passes) {
  constexpr std::chrono::milliseconds kNewsInterval(50);
  const std::span<std::vector<float>> velocities = std::span(velocities_).first(passes);
  for (std::vector<float>& velocity : velocities)
    velocity.resize(latents.size() / model_.input_channels * model_.latents.channels);
  std::vector<std::string> results(fabric_.spans_processes() ? fabric_.devices().size() : 0);
  std::vector<std::future<void>> running;
  running.reserve(groups_.size());
  for (const auto& group : groups_) {
    running.push_back(std::async(std::launch::async, [&] {
      group->predict(step, timestep, latents, velocities, results, options_.check_cancelled);
    }));
  }
  for (std::future<void>& group : running) {
    while (group.wait_for(kNewsInterval) != std::future_status::ready) {
      if (!fabric_.spans_processes()) pass_on_news({});
    }
    group.get();
  }
  if (fabric_.spans_processes()) {
    fabric_.complete(results);
    for (const auto& group : groups_) group->place_remote(results, velocities);
  }
  pass_on_news(step);
  return velocities;
}

std::string Denoiser::find_fault(int step, float timestep, std::span<const float> latents,
                                 int passes) {
  options_.on_telemetry = nullptr;  // the step has been told once
  for (const auto& group : groups_) group->begin_searching();
  const auto velocities = predict(step, timestep, latents, passes);
  if (std::ranges::all_of(velocities, are_finite))
    return "it was gone when the step ran again, so check the cards' clocks, cooling and power";
  std::vector<std::string> by_rank(fabric_.devices().size());
  for (const auto& group : groups_) group->write_faults(by_rank);
  fabric_.complete(by_rank);
  const auto place_in = [](const std::string& text) {
    return text.empty() ? INT32_MAX : value_in<int>(text);
  };
  const auto first = std::ranges::min_element(by_rank, {}, place_in);
  const auto rank = first - by_rank.begin();
  return fmt::format(
      "it first appears in {}; the weights or a LoRA may be damaged, or too large for this "
      "precision",
      first->empty() ? "the output layer"
                     : fmt::format("{}, on rank {}, {}",
                                   FaultSearch::describe(place_in(*first), input_.shape.layers),
                                   rank, fabric_.names()[rank]));
}

void Denoiser::pass_on_news(std::optional<int> finished_step) {
  if (!options_.on_telemetry) return;
  Telemetry news = news_.take();
  for (int rank = 0; rank < count_of(fabric_.devices()); ++rank) {
    const Device* device = fabric_.devices()[rank];
    if (finished_step && device != nullptr)
      news.memory.push_back({*finished_step, rank, device->memory_use().now});
  }
  fabric_.gather(news.spans);
  fabric_.gather(news.memory);
  if (!news.is_empty()) options_.on_telemetry(news);
}

void Denoiser::describe(Report& report) const {
  const std::size_t ranks = fabric_.devices().size();
  std::vector<std::string> by_rank(ranks);
  for (const auto& group : groups_) group->write_totals(by_rank);
  fabric_.complete(by_rank);
  report.traffic.assign(ranks, std::vector<std::uint64_t>(ranks));
  report.guidance_split = groups_.size() > 1;
  AttentionTotals all;
  for (std::size_t to = 0; to < ranks; ++to) {
    const auto totals = value_in<RankTotals>(by_rank[to]);
    for (std::size_t from = 0; from < ranks; ++from)
      report.traffic[from][to] = totals.tile_bytes_from.at(from);
    report.mask_bytes += totals.mask_bytes;
    all.add(totals.attention);
  }
  report.planned_bytes = all.planned_bytes;
  report.density = all.density / all.calls;
  if (all.measured_heads > 0) {
    report.mean_kept_mass = all.kept_mass / all.measured_heads;
    report.lowest_kept_mass = all.lowest_kept_mass;
  }
}

}  // namespace sparsp
