#include <fmt/core.h>

#include "bench/bench_tools.hpp"
#include "models/families.hpp"
#include "stages/frame_stream.hpp"

namespace sparsp {

BenchResult bench_decode(const BenchSetup& setup) {
  const Workload& workload = setup.workload;
  const Runtime runtime = open_for_bench(setup);
  const Architecture model = architecture_named(setup.model);
  std::vector<std::unique_ptr<DecoderWeights>> weights;
  std::vector<DecodingDevice> decoders;
  for (Device* device : runtime.devices.wholes()) {
    WeightLoader loader = random_loader(*device, runtime.arithmetic.type);
    decoders.push_back({device, weights.emplace_back(model.load_decoder(loader)).get()});
  }
  const std::size_t cards = decoders.size();
  while (weights[0]->takes_bands && decoders.size() < runtime.devices.ranks.size())
    decoders.push_back(decoders[decoders.size() - cards]);
  Latents latents(workload.grid, model.latents);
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
