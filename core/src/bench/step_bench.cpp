#include <cmath>
#include <map>

#include "bench/bench_tools.hpp"
#include "models/families.hpp"
#include "pass/clip_pass.hpp"
#include "sampling/noise.hpp"
#include "sparsity/mask_tools.hpp"
#include "sparsp/names.hpp"
#include "sparsp/recording.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr int kPromptTokens = 60;
constexpr std::size_t kImageTokens = 257;

Conditioning random_prompt(const Architecture& model, std::size_t tokens) {
  const auto noise = [](std::size_t count) {
    return count > 0 ? normal_noise(2, count) : std::vector<float>();
  };
  return {noise(tokens * model.sizes.text_width), noise(model.pooled_width),
          noise(kImageTokens * model.image_width)};
}

/// Passes take turns with two inputs, which are as alike as those of two steps. With one, each
/// mask would be predicted exactly.
auto two_steps_latents(const Architecture& model, const VideoShape& shape) {
  constexpr float kLikeness = 0.8F;
  const std::size_t values =
      std::size_t(volume_of(shape.grid)) * volume_of(model.latents.patch) * model.input_channels +
      element_count(model.empty_latents(shape.grid).audio_shape());
  std::array latents{normal_noise(3, values), normal_noise(4, values)};
  for (std::size_t i = 0; i < values; ++i)
    latents[1][i] =
        kLikeness * latents[0][i] + std::sqrt(1 - kLikeness * kLikeness) * latents[1][i];
  return latents;
}

void record_a_pass(RecordingWriter& recording, const auto& make, const auto& run) {
  bool is_warming_up = true;
  const auto write = [&](const Telemetry& events) {
    if (events.layout || !is_warming_up) recording.write(events);
  };
  const auto traced = make(PassOptions{.on_telemetry = write});
  is_warming_up = false;
  run(*traced);
  recording.finish();
}

}  // namespace

BenchResult bench_step(const BenchSetup& setup) {
  const Workload& workload = setup.workload;
  require(!setup.density,
          "the step benchmark takes --sparsity, as in top-k:keep=0.25, not --density");
  const Architecture model = architecture_named(setup.model);
  const int layers = setup.layers.value_or(workload.layers);
  require(layers >= 1 && layers <= workload.layers, "--layers must be from 1 to {}",
          workload.layers);
  const VideoShape shape{workload.grid, workload.heads, layers, workload.steps};
  const Pattern pattern = make_pattern(
      setup.mask.empty() ? workload.sparsity : "npy:file=" + setup.mask.string(), shape);

  std::optional<RecordingWriter> recording;
  if (!setup.recording.empty()) recording.emplace(setup.recording);
  const Runtime runtime = open_for_bench(setup);
  const RandomWeights random(runtime.devices.pointers(), model, runtime.arithmetic, layers);
  const LoadedWeights& weights = random.by_rank;
  const Conditioning prompt =
      random_prompt(model, workload.text_tokens > 0 ? workload.text_tokens : kPromptTokens);
  const auto latents = two_steps_latents(model, shape);
  std::map<const ClipPass*, int> passes;
  const auto time = [&](ClipPass& transformer) {
    const Stopwatch stopwatch;
    transformer.predict({.step = shape.steps - 1,
                         .timesteps = {500},
                         .latents = latents.at(passes[&transformer]++ % 2)});
    return stopwatch.seconds();
  };
  const auto figures_of_a_pass = [&](ClipPass& transformer) {
    const PassTotals before = transformer.totals();
    time(transformer);
    const PassTotals after = transformer.totals();
    return std::vector<Figure>{
        {"density", (after.attention.density - before.attention.density) / layers},
        {"bytes", static_cast<double>(total_of(after.traffic) - total_of(before.traffic) +
                                      after.mask_bytes - before.mask_bytes)},
        {"planning_seconds", after.attention.planning_seconds - before.attention.planning_seconds}};
  };
  BenchResult result{
      fmt::format("One transformer pass of {}, {} of {} layers, {}, {}", workload.name, layers,
                  workload.layers, name_of(runtime.arithmetic.precision()),
                  setup.mask.empty() ? workload.sparsity : setup.mask.filename().string()),
      describe_ranks(runtime)};
  const auto make = [&](const Pattern& masks, const PassOptions& options, const Fabric& fabric) {
    auto transformer = std::make_unique<ClipPass>(
        fabric, model, runtime.arithmetic,
        PassSetup{.shape = shape,
                  .pattern = masks,
                  .sequence = model.sequence_for(shape.grid, workload.text_tokens),
                  .prompts = {prompt}},
        options);
    transformer->use_weights(weights);
    time(*transformer);
    return transformer;
  };
  const Fabric& fabric = *runtime.fabric;
  const auto ours = make(pattern, {}, fabric);
  const auto make_ours = [&](const PassOptions& options) { return make(pattern, options, fabric); };
  if (recording) record_a_pass(*recording, make_ours, time);

  // Clocks drift as a card warms, so each rival takes turns with `auto`.
  std::vector<double> our_times;
  const auto compare = [&](const std::string& name, const std::unique_ptr<ClipPass>& rival,
                           double enough_seconds) {
    std::vector<double> times;
    std::vector<double> ratios;
    for (const Stopwatch all; times.size() < 3 || all.seconds() < enough_seconds;) {
      const bool rival_is_first = times.size() % 2 == 0;
      if (rival_is_first) times.push_back(time(*rival));
      our_times.push_back(time(*ours));
      if (!rival_is_first) times.push_back(time(*rival));
      ratios.push_back(times.back() / our_times.back());
    }
    result.rows.push_back({name, {{"seconds", median(times)}, {"over_auto", median(ratios)}}});
    result.rows.back().figures.push_back(figures_of_a_pass(*rival)[1]);
  };
  // These two differ from `auto` by little, and take more turns to tell apart.
  std::vector<std::shared_ptr<const BlockMask>> made(layers);
  const auto keep_masks = [&](const Telemetry& events) {
    for (const AttentionCall& call : events.calls) made[call.layer] = call.plan->mask;
  };
  const auto add_our_row = [&](double seconds) {
    result.rows.insert(result.rows.begin(), {"auto", {{"seconds", seconds}}});
    std::ranges::copy(figures_of_a_pass(*ours), std::back_inserter(result.rows[0].figures));
  };
  if (weights.size() > 1 && depends_on_data(pattern, shape)) {
    const auto by_heads = make(pattern, {.only_splits_heads = true}, fabric);
    compare("ulysses, overlapped", by_heads, 0);
    // Its tiles keep their places, so those of the pass before stand in.
    by_heads->withhold_tiles();
    compare("the same with no transfers", by_heads, 0);
  }
  if (setup.skips_rivals) {
    add_our_row(our_times.empty() ? median_seconds([&] { time(*ours); }) : median(our_times));
    return result;
  }
  compare("auto again, to show the noise", make(pattern, {}, fabric), 2);
  compare("auto, traced", make(pattern, {.on_telemetry = keep_masks}, fabric), 2);
  if (depends_on_data(pattern, shape)) {
    const Pattern replay{pattern.order, [&](int, int layer) {
                           return FixedMask{std::to_string(layer),
                                            [&made, layer, blocks = pattern.order.blocks()] {
                                              return refine(*made[layer], 1, blocks);
                                            }};
                         }};
    compare("auto, with the same masks made beforehand",
            make(replay, {.may_search = false}, fabric), 2);
  }
  if (weights.size() > 1) {
    for (const auto& [name, strategy] : names_like(Strategy())) {
      if (strategy != Strategy::automatic) compare(name, make(pattern, {strategy}, fabric), 0);
    }
  }
  if (const auto nccl = nccl_beside(runtime)) {
    compare("ulysses over NCCL", make(pattern, {Strategy::ulysses}, *nccl), 0);
    compare("ring over NCCL", make(pattern, {Strategy::ring}, *nccl), 0);
  }
  add_our_row(median(our_times));
  return result;
}

}  // namespace sparsp
