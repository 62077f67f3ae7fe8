#include "pipeline/denoiser.hpp"

#include <future>

#include "device/profiler_range.hpp"
#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"
#include "support/bytes.hpp"

namespace sparsp {
namespace {

/// Processes wait for each other here once they have loaded, which slow disks can make long.
constexpr double kLoadingPatience = 15;

/// What a rank needs to run its share of the tokens.
struct Worker {
  Worker(Device& own_device, const wan::TransformerWeights& weights, const TokenOrder& order,
         std::span<const int> own_tokens)
      : device(own_device),
        tokens(own_tokens),
        transformer(weights, device, order.grid, order.block_size, tokens),
        patches(device.tensor(DType::f32, std::ssize(tokens), weights.config.patch_values())),
        velocity(device.tensor(DType::f32, patches.rows, patches.columns)),
        pinned(device.allocate_pinned(patches.bytes())) {}

  void send(std::span<const float> latents) {
    auto* row = pinned.as<float>();
    for (const std::int64_t token : tokens) {
      row = token < 0 ? std::fill_n(row, patches.columns, 0.0F)
                      : std::copy_n(&latents[token * patches.columns], patches.columns, row);
    }
    device.copy(patches.data, pinned.data(), patches.bytes(), Lane::compute);
  }

  /// The rows last until the next call.
  std::span<const float> fetch() {
    device.copy(pinned.data(), velocity.data, velocity.bytes(), Lane::compute);
    if (tracer) tracer->end_pass();
    device.synchronize();
    return {pinned.as<float>(), velocity.bytes() / sizeof(float)};
  }

  Device& device;
  std::span<const int> tokens;
  wan::Transformer transformer;
  Tensor patches;
  Tensor velocity;
  Buffer pinned;
  std::vector<CrossAttention> prompts;
  std::optional<Tracer> tracer;
};

/// What one rank has measured.
struct RankTotals {
  AttentionTotals attention;  ///< Of its whole group, on the group's first rank.
  std::array<std::uint64_t, 64> tile_bytes_from{};
  std::uint64_t mask_bytes = 0;
};

std::vector<int> tokens_of(const TokenOrder& order, const std::vector<int>& home, int rank) {
  std::vector<int> tokens;
  for (int block = 0; block < order.blocks(); ++block) {
    if (home[block] != rank) continue;
    tokens.insert(tokens.end(), order.block(block).begin(), order.block(block).end());
    tokens.resize(round_up(count_of(tokens), order.block_size), -1);
  }
  return tokens;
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
  Group(const Fabric& fabric, const Pattern& pattern, const AttentionShape& shape,
        const DenoiserOptions& options, const RankGroup& layout, int first_pass, int passes)
      : pattern_(pattern),
        first_pass_(first_pass),
        passes_(passes),
        team_({fabric.devices().begin() + layout.first_rank,
               fabric.devices().begin() + layout.first_rank + count_of(layout.topology.ranks)},
              layout.first_rank),
        transport_(fabric.connect(
            team_,
            memory_for_tiles(4 * shape.heads * pattern.order.blocks() / team_.size(), shape))),
        attention_(team_, *transport_,
                   {shape, pattern.order.block_lengths(), layout.topology, options.strategy,
                    layout.home, options.may_search}),
        workers_(team_.size()) {
    for (int rank = 0; rank < team_.size(); ++rank)
      tokens_.push_back(tokens_of(pattern.order, layout.home, rank));
  }

  /// Allocates all that the steps will need.
  void prepare(const LoadedWeights& weights, std::span<const std::vector<float>> prompts,
               const MaskRule& last_rule, TelemetryQueue* news) {
    news_ = news;
    team_.run([&](int rank) {
      const int world_rank = team_.first_rank() + rank;
      auto& worker = workers_[rank] = std::make_unique<Worker>(
          team_.device(rank), *weights[world_rank], pattern_.order, tokens_[rank]);
      for (const std::vector<float>& states : prompts.subspan(first_pass_, passes_)) {
        worker->prompts.push_back(worker->transformer.prepare_prompt(states));
      }
      attention_.reserve(rank, last_rule);
      if (news != nullptr) worker->tracer.emplace(worker->device, world_rank, *news);
    });
  }

  /// `results[rank]` receives a rank's own rows, if other processes need them.
  void predict(int step, float timestep, std::span<const float> latents,
               std::span<std::vector<float>> velocities, std::span<std::string> results,
               const std::function<void()>& check_cancelled) {
    team_.run([&](int rank) {
      Worker& worker = *workers_[rank];
      int pass = 0;
      const auto attend = [&](int layer, const LayerWork& work, const Matrix& output) {
        check_cancelled();
        if (worker.tracer) worker.tracer->begin_layer(layer);
        attention_.attend(rank, pattern_.rule(step, layer), work, output);
        if (news_ != nullptr && team_.leads(rank) && first_pass_ + pass == 0)
          news_->add({step, layer, attention_.latest_plan()});
      };
      for (; pass < passes_; ++pass) {
        const ProfilerRange range("transformer pass");
        if (worker.tracer) worker.tracer->begin_pass(step, first_pass_ + pass);
        if (pass == 0) worker.send(latents);
        worker.transformer.predict(worker.patches, timestep, worker.prompts[pass],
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
      const std::size_t count = rows.size() / passes_;
      for (int pass = 0; pass < passes_; ++pass)
        place(rank, std::span(rows).subspan(pass * count, count), velocities[first_pass_ + pass]);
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
  void place(int rank, std::span<const float> rows, std::span<float> whole) const {
    const std::size_t width = whole.size() / volume_of(pattern_.order.grid);
    if (rows.size() != width * tokens_[rank].size())
      throw std::runtime_error("the processes disagree on where the tokens are");
    for (std::size_t row = 0; row < tokens_[rank].size(); ++row) {
      if (const int token = tokens_[rank][row]; token >= 0)
        std::copy_n(&rows[row * width], width, &whole[token * width]);
    }
  }

  const Pattern& pattern_;
  int first_pass_;
  int passes_;
  TelemetryQueue* news_ = nullptr;
  Team team_;
  std::unique_ptr<Transport> transport_;
  DistributedAttention attention_;
  std::vector<std::vector<int>> tokens_;  ///< [rank][row], or -1 where a row only fills its block.
  std::vector<std::unique_ptr<Worker>> workers_;
};

Denoiser::Denoiser(const Fabric& fabric, const LoadedWeights& weights, const Pattern& pattern,
                   const VideoShape& shape, const std::vector<std::vector<float>>& prompts,
                   DenoiserOptions options)
    : fabric_(fabric), options_(std::move(options)), velocities_(prompts.size()) {
  const wan::TransformerWeights& local = **std::ranges::find_if(weights, std::identity());
  const wan::TransformerConfig& config = local.config;
  PassShape pass = pass_shape(config.heads, config.head_size, config.layers, config.mlp_width,
                              pattern.order.block_size, local.patch_in.weight.type);
  pass.attention.wire = options_.wire;
  pass.attention.qk = options_.qk;
  const std::vector<RankGroup> layouts =
      arrange_ranks(typical_masks(pattern, shape), pass, fabric.topology(), options_.strategy,
                    prompts.size() == 2, options_.may_search && !depends_on_data(pattern, shape));
  const int passes = count_of(prompts) / count_of(layouts);
  for (const RankGroup& layout : layouts) {
    groups_.push_back(std::make_unique<Group>(fabric, pattern, pass.attention, options_, layout,
                                              count_of(groups_) * passes, passes));
    groups_.back()->prepare(weights, prompts, pattern.rule(shape.steps - 1, shape.layers - 1),
                            options_.on_telemetry ? &news_ : nullptr);
  }
  std::vector<std::string> nothing(weights.size());
  fabric.complete(nothing, kLoadingPatience);
  if (options_.on_telemetry) {
    RunLayout run{fabric.names(),    fabric.topology(),    shape.steps,
                  count_of(prompts), config.layers,        pass.attention,
                  shape.grid,        pattern.order.tokens, layouts[0].home};
    run.ulysses_bytes = bytes_of_baseline(Strategy::ulysses, run);
    run.ring_bytes = bytes_of_baseline(Strategy::ring, run);
    options_.on_telemetry({run});
  }
  news_.restart_clock();
}

Denoiser::~Denoiser() = default;

std::span<std::vector<float>> Denoiser::predict(int step, float timestep,
                                                std::span<const float> latents) {
  constexpr std::chrono::milliseconds kNewsInterval(50);
  for (std::vector<float>& velocity : velocities_) velocity.resize(latents.size());
  std::vector<std::string> results(fabric_.spans_processes() ? fabric_.devices().size() : 0);
  std::vector<std::future<void>> running;
  running.reserve(groups_.size());
  for (const auto& group : groups_) {
    running.push_back(std::async(std::launch::async, [&] {
      group->predict(step, timestep, latents, velocities_, results, options_.check_cancelled);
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
    for (const auto& group : groups_) group->place_remote(results, velocities_);
  }
  pass_on_news(step);
  return velocities_;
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
