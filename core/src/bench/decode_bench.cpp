#include <deque>

#include "bench/bench_tools.hpp"
#include "pipeline/frame_stream.hpp"
#include "support/require.hpp"

namespace sparsp {

BenchResult bench_decode(const BenchSetup& setup) {
  const Workload& workload = setup.workload;
  require(workload.text_tokens == 0, "the decode benchmark runs Wan's VAE, which {} does not have",
          workload.name);
  const Machinery machinery = open_for_bench(setup);
  const wan::VaeConfig config;
  std::deque<wan::DecoderWeights> weights;
  std::vector<DecodingDevice> decoders;
  for (Device* device : machinery.devices.wholes()) {
    WeightLoader loader = random_loader(*device, machinery.type);
    decoders.push_back({device, &weights.emplace_back(loader, config)});
  }
  const std::size_t cards = decoders.size();
  while (decoders.size() < machinery.devices.ranks.size())
    decoders.push_back(decoders[decoders.size() - cards]);
  Latents latents(workload.grid, {1, 2, 2}, config.channels);
  latents.draw_noise(1);
  Frame last;
  const double seconds = median_seconds(
      [&] { stream_frames(decoders, latents, [&](const Frame& frame) { last = frame; }); });
  return {fmt::format("Decoding {}x{}x{} in {} bands on {} devices", last.width, last.height,
                      last.index + 1, decoders.size(), cards),
          decoders[0].device->info().name,
          {{"decode",
            {{"seconds", seconds},
             {"bytes", static_cast<double>(decoders[0].device->memory_use().peak)}}}}};
}

}  // namespace sparsp
