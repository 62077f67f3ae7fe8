#include "pass/clip_pass.hpp"

#include <fmt/core.h>

#include <future>
#include <utility>

#include "pass/fault_search.hpp"
#include "pass/pass_team.hpp"
#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"
#include "support/bytes.hpp"

namespace sparsp {
namespace {

/// Processes wait for each other here once they have loaded, which slow disks can make long.
constexpr double kLoadingTimeoutScale = 15;

/// [block]: its tokens, as RankTokens numbers them. Each stream starts a block of its own.
std::vector<std::vector<int>> blocks_of(const PassSetup& setup) {
  const TokenOrder& order = setup.pattern.order;
  std::vector<std::vector<int>> blocks;
  blocks.reserve(order.blocks());
  for (int block = 0; block < order.blocks(); ++block)
    blocks.emplace_back(order.block(block).begin(), order.block(block).end());
  int token = volume_of(order.grid);
  for (const TokenStream& stream : std::span(setup.sequence.streams).subspan(1)) {
    for (const int end = token + volume_of(stream.grid); token < end;) {
      auto& block = blocks.emplace_back(std::min(order.block_size, end - token));
      for (int& entry : block) entry = token++;
    }
  }
  return blocks;
}

/// The baselines move the same whatever the mask.
std::uint64_t bytes_of_baseline(Strategy strategy, const RunLayout& run) {
  const BlockMask mask = BlockMask::dense(count_of(run.home));
  const Plan plan = direct_plan(mask, run.shape, run.topology, strategy,
                                contiguous_homes(mask.blocks(), run.topology));
  return total_bytes(plan, Routing(plan, mask), run.shape);
}

PassShape shape_of(const Architecture& model, Arithmetic arithmetic, const PassSetup& setup) {
  PassShape pass = pass_shape(model.sizes, setup.pattern.order.block_size, arithmetic);
  pass.layers = setup.shape.layers;
  pass.attention.text_blocks = count_of(blocks_of(setup)) - setup.pattern.order.blocks();
  return pass;
}

}  // namespace

std::vector<RankGroup> arrange_pass(const Topology& topology, const Architecture& model,
                                    Arithmetic arithmetic, const PassSetup& setup,
                                    const PassOptions& options) {
  PassShape pass = shape_of(model, arithmetic, setup);
  pass.streaming_seconds = options.streaming_seconds;
  const int text_blocks = pass.attention.text_blocks;
  if (options.only_splits_heads)
    return {{0, topology, contiguous_homes(setup.pattern.order.blocks() + text_blocks, topology)}};
  const bool is_known = !depends_on_data(setup.pattern, setup.shape);
  std::vector<RankGroup> groups = arrange_ranks(
      typical_masks(setup.pattern, setup.shape, text_blocks), pass, topology, options.strategy,
      setup.prompts.size() == 2 && options.may_split_guidance, options.may_search && is_known);
  for (RankGroup& group : groups) {
    if (!is_known && (group.strategy == Strategy::automatic || group.strategy == Strategy::sparsp))
      group.home = compact_homes(setup.pattern.order, group.home);
  }
  return groups;
}

ClipPass::ClipPass(const Fabric& fabric, const Architecture& model, Arithmetic arithmetic,
                   PassSetup setup, PassOptions options)
    : fabric_(fabric),
      setup_(std::move(setup)),
      options_(std::move(options)),
      velocities_(setup_.prompts.size()) {
  const VideoShape& shape = setup_.shape;
  const TokenOrder& order = setup_.pattern.order;
  const std::vector<std::vector<int>> blocks = blocks_of(setup_);
  const PassShape pass = shape_of(model, arithmetic, setup_);
  const int all_passes = count_of(setup_.prompts);
  const std::vector<RankGroup> layouts =
      arrange_pass(fabric.topology(), model, arithmetic, setup_, options_);
  setup_.pattern = with_text(setup_.pattern, pass.attention.text_blocks);
  const int passes = all_passes / count_of(layouts);
  for (const RankGroup& layout : layouts) {
    groups_.push_back(std::make_unique<PassTeam>(fabric, setup_, options_, pass.attention, blocks,
                                                 layout, count_of(groups_) * passes, passes));
    groups_.back()->prepare(options_.pieces, options_.on_telemetry ? &events_ : nullptr);
  }
  if (options_.on_telemetry) {
    RunLayout run{.devices = fabric.names(),
                  .topology = fabric.topology(),
                  .steps = shape.steps,
                  .passes = all_passes,
                  .layers = shape.layers,
                  .shape = pass.attention,
                  .grid = shape.grid,
                  .tokens = order.tokens,
                  .home = layouts[0].home,
                  .link_capacities = fabric.link_capacities()};
    run.ulysses_bytes = bytes_of_baseline(Strategy::ulysses, run);
    run.ring_bytes = bytes_of_baseline(Strategy::ring, run);
    options_.on_telemetry({run});
  }
}

ClipPass::~ClipPass() = default;

void ClipPass::drop_weights() {
  for (const auto& group : groups_) group->drop_transformers();
}

void ClipPass::withhold_tiles() {
  for (const auto& group : groups_) group->withhold_tiles();
}

void ClipPass::use_weights(const LoadedWeights& weights) {
  for (const auto& group : groups_) group->start_transformers(weights);
  std::vector<std::string> nothing(weights.size());
  fabric_.all_gather(nothing, kLoadingTimeoutScale);
  if (!std::exchange(has_begun_, true)) events_.restart_clock();
}

std::span<std::vector<float>> ClipPass::predict(const PassInput& input) {
  constexpr std::chrono::milliseconds kEventInterval(50);
  const std::span<std::vector<float>> velocities = std::span(velocities_).first(input.passes);
  for (std::vector<float>& velocity : velocities) velocity.resize(setup_.sequence.output_size());
  std::vector<std::string> results(fabric_.spans_processes() ? fabric_.devices().size() : 0);
  std::vector<std::future<void>> running;
  running.reserve(groups_.size());
  for (const auto& group : groups_) {
    running.push_back(std::async(std::launch::async, [&] {
      group->predict(input, velocities, results, options_.check_cancelled);
    }));
  }
  for (std::future<void>& group : running) {
    while (group.wait_for(kEventInterval) != std::future_status::ready) {
      if (!fabric_.spans_processes()) forward_events({});
    }
    group.get();
  }
  if (fabric_.spans_processes()) {
    fabric_.all_gather(results);
    for (const auto& group : groups_) group->place_remote(results, velocities);
  }
  forward_events(input.step);
  return velocities;
}

std::string ClipPass::find_fault(const PassInput& input) {
  options_.on_telemetry = nullptr;  // the step has been told once
  for (const auto& group : groups_) group->begin_searching();
  const auto velocities = predict(input);
  if (std::ranges::all_of(velocities, are_finite))
    return "it was gone when the step ran again, so check the cards' clocks, cooling and power";
  std::vector<std::string> by_rank(fabric_.devices().size());
  for (const auto& group : groups_) group->write_faults(by_rank);
  fabric_.all_gather(by_rank);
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
                                   FaultSearch::describe(place_in(*first), setup_.shape.layers),
                                   rank, fabric_.names()[rank]));
}

void ClipPass::forward_events(std::optional<int> finished_step) {
  if (!options_.on_telemetry) return;
  Telemetry events = events_.take();
  for (int rank = 0; rank < count_of(fabric_.devices()); ++rank) {
    const Device* device = fabric_.devices()[rank];
    if (finished_step && device != nullptr)
      events.memory.push_back({*finished_step, rank, device->memory_use().now});
  }
  fabric_.gather(events.spans);
  fabric_.gather(events.memory);
  if (!events.is_empty()) options_.on_telemetry(events);
}

PassTotals ClipPass::totals() const {
  const std::size_t ranks = fabric_.devices().size();
  std::vector<std::string> by_rank(ranks);
  for (const auto& group : groups_) group->write_totals(by_rank);
  fabric_.all_gather(by_rank);
  PassTotals all{.traffic = ByteMatrix(ranks, std::vector<std::uint64_t>(ranks)),
                 .guidance_split = groups_.size() > 1};
  for (std::size_t to = 0; to < ranks; ++to) {
    const auto own = value_in<RankTotals>(by_rank[to]);
    for (std::size_t from = 0; from < ranks; ++from)
      all.traffic[from][to] = own.tile_bytes_from.at(from);
    all.mask_bytes += own.mask_bytes;
    all.attention.add(own.attention);
  }
  return all;
}

}  // namespace sparsp
