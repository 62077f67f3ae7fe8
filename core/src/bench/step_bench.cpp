#include <map>

#include "bench/bench_tools.hpp"
#include "pipeline/denoiser.hpp"
#include "sampling/noise.hpp"
#include "sparsp/recording.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kPromptTokens = 60;

std::unique_ptr<wan::TransformerWeights> random_weights(Device& device, const Machinery& machinery,
                                                        const wan::TransformerConfig& config) {
  WeightLoader loader = random_loader(device, machinery.type);
  auto weights = std::make_unique<wan::TransformerWeights>(loader, config, machinery.product_type);
  device.synchronize();
  return weights;
}

}  // namespace

BenchResult bench_step(const BenchSetup& setup) {
  const Workload& workload = setup.workload;
  require(workload.text_tokens == 0,
          "the step benchmark runs Wan's transformer, which {} does not have", workload.name);
  require(!setup.density,
          "the step benchmark takes --sparsity, as in top-k:keep=0.25, not --density");
  wan::TransformerConfig config;
  config.heads = workload.heads;
  config.head_size = workload.head_size;
  config.mlp_width = workload.mlp_width;
  config.layers = setup.layers.value_or(workload.layers);
  require(config.layers >= 1 && config.layers <= workload.layers, "--layers must be from 1 to {}",
          workload.layers);
  const VideoShape shape{workload.grid, config.heads, config.layers, workload.steps};
  const Pattern pattern = make_pattern(
      setup.mask.empty() ? workload.sparsity : "npy:file=" + setup.mask.string(), shape);

  std::optional<RecordingWriter> recording;
  if (!setup.recording.empty()) recording.emplace(setup.recording);
  const Machinery machinery = open_for_bench(setup);
  std::map<int, std::unique_ptr<wan::TransformerWeights>> by_card;
  LoadedWeights weights;
  for (Device* device : machinery.devices.pointers()) {
    auto& on_card = by_card[device->info().card];
    if (!on_card) on_card = random_weights(*device, machinery, config);
    weights.push_back(on_card.get());
  }
  const std::vector<std::vector<float>> prompts{normal_noise(2, kPromptTokens * config.text_width)};
  const std::vector<float> latents =
      normal_noise(3, std::size_t(volume_of(shape.grid)) * config.patch_values());

  BenchResult result{
      fmt::format("One transformer pass of {}, {} of {} layers, {}", workload.name, config.layers,
                  workload.layers,
                  setup.mask.empty() ? workload.sparsity : setup.mask.filename().string()),
      describe_ranks(machinery)};
  const auto make = [&](const Pattern& masks, DenoiserOptions options, const Fabric& fabric) {
    options.wire = setup.wire;
    options.qk = setup.qk;
    auto denoiser = std::make_unique<Denoiser>(fabric, weights, masks, shape, prompts, options);
    denoiser->predict(shape.steps - 1, 500, latents);
    return denoiser;
  };
  const auto time = [&](Denoiser& denoiser) {
    const Stopwatch stopwatch;
    denoiser.predict(shape.steps - 1, 500, latents);
    return stopwatch.seconds();
  };
  const Fabric& fabric = *machinery.fabric;
  const auto ours = make(pattern, {}, fabric);
  if (recording) {
    bool is_warming_up = true;
    const auto write = [&](const Telemetry& news) {
      if (news.layout || !is_warming_up) recording->write(news);
    };
    const auto traced = make(pattern, {.on_telemetry = write}, fabric);
    is_warming_up = false;
    time(*traced);
    recording->finish();
  }

  // Clocks drift as a card warms, so each rival takes turns with `auto`.
  std::vector<double> our_times;
  const auto compare = [&](const char* name, const std::unique_ptr<Denoiser>& rival,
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
  };
  // These two differ from `auto` by little, and take more turns to tell apart.
  std::vector<std::shared_ptr<const BlockMask>> made(config.layers);
  const auto keep_masks = [&](const Telemetry& news) {
    for (const AttentionCall& call : news.calls) made[call.layer] = call.plan->mask;
  };
  if (setup.skips_rivals) {
    result.rows.push_back({"auto", {{"seconds", median_seconds([&] { time(*ours); })}}});
    return result;
  }
  compare("auto again, to show the noise", make(pattern, {}, fabric), 2);
  compare("auto, traced", make(pattern, {.on_telemetry = keep_masks}, fabric), 2);
  if (depends_on_data(pattern, shape)) {
    const Pattern replay{pattern.order, [&](int, int layer) {
                           return FixedMask{std::to_string(layer),
                                            [&made, layer] { return *made[layer]; }};
                         }};
    compare("auto, with the same masks made beforehand",
            make(replay, {.may_search = false}, fabric), 2);
  }
  if (weights.size() > 1) {
    compare("sparsp", make(pattern, {Strategy::sparsp}, fabric), 0);
    compare("ulysses", make(pattern, {Strategy::ulysses}, fabric), 0);
    compare("ring", make(pattern, {Strategy::ring}, fabric), 0);
  }
  if (const auto nccl = nccl_beside(machinery)) {
    compare("ulysses over NCCL", make(pattern, {Strategy::ulysses}, *nccl), 0);
    compare("ring over NCCL", make(pattern, {Strategy::ring}, *nccl), 0);
  }
  Report report;
  ours->describe(report);
  result.rows.insert(result.rows.begin(),
                     {"auto", {{"seconds", median(our_times)}, {"density", report.density}}});
  return result;
}

}  // namespace sparsp
