#include <cmath>
#include <map>

#include "bench/bench_tools.hpp"
#include "pipeline/denoiser.hpp"
#include "sampling/noise.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kPromptTokens = 60;

std::unique_ptr<wan::TransformerWeights> random_weights(Device& device, DType type,
                                                        const wan::TransformerConfig& config) {
  device.make_current();
  WeightLoader loader(device, type, [&](const Matrix& tensor) {
    fill_randomly(device, tensor,
                  tensor.rows == 1 ? 1 : 1 / std::sqrt(static_cast<float>(tensor.columns)));
  });
  auto weights = std::make_unique<wan::TransformerWeights>(loader, config);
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

  const Machinery machinery = open_for_bench(setup);
  std::map<int, std::unique_ptr<wan::TransformerWeights>> by_card;
  LoadedWeights weights;
  for (Device* device : machinery.devices.pointers()) {
    auto& on_card = by_card[device->info().card];
    if (!on_card) on_card = random_weights(*device, machinery.type, config);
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
  const auto measure = [&](const char* name, const Pattern& masks, DenoiserOptions options,
                           const Fabric* fabric = nullptr) {
    options.wire = setup.wire;
    Denoiser denoiser(fabric != nullptr ? *fabric : *machinery.fabric, weights, masks, shape,
                      prompts, options);
    const double seconds =
        median_seconds([&] { denoiser.predict(shape.steps - 1, 500, latents); }, 1);
    Report report;
    denoiser.describe(report);
    result.rows.push_back({name, {{"seconds", seconds}, {"density", report.density}}});
  };
  std::vector<std::shared_ptr<const BlockMask>> made;
  measure("auto", pattern, {.on_schedule = [&](const Schedule& schedule) {
            if (count_of(made) < config.layers) made.push_back(schedule.mask);
          }});
  measure("auto, traced", pattern, {.on_spans = [](const std::vector<Span>&) {}});
  if (depends_on_data(pattern, shape)) {
    const auto replay = [&](int, int layer) {
      return FixedMask{std::to_string(layer), [&made, layer] { return *made[layer]; }};
    };
    measure("auto, with the same masks made beforehand", {pattern.order, replay}, {});
  }
  if (weights.size() > 1) {
    measure("sparsp", pattern, {Strategy::sparsp});
    measure("ulysses", pattern, {Strategy::ulysses});
    measure("ring", pattern, {Strategy::ring});
  }
  if (const auto nccl = nccl_beside(machinery)) {
    measure("ulysses over NCCL", pattern, {Strategy::ulysses}, nccl.get());
    measure("ring over NCCL", pattern, {Strategy::ring}, nccl.get());
  }
  return result;
}

}  // namespace sparsp
