#include "memory/dry_run.hpp"

#include "device/meta_device.hpp"

namespace sparsp {

StageNeed DryRun::measure(const std::function<void()>& stage) const {
  const OpenDevices& devices = runtime_.devices;
  std::vector<Device*> all = devices.wholes();
  std::ranges::copy(devices.pointers(), std::back_inserter(all));
  for (const Device* device : all) {
    device->memory_use().restart_peak();
    device->memory_use().pinned.restart_peak();
  }
  const auto& first = dynamic_cast<const MetaDevice&>(*devices.whole);
  StageNeed need{.flops = -first.flops()};
  stage();
  need.flops += first.flops();
  for (const Device* whole : devices.wholes()) need.weights.push_back(whole->memory_use().now);
  need.work.resize(need.weights.size());
  for (const Device* device : all) {
    need.work[devices.card_of(*device)] += device->memory_use().peak;
    need.pinned_bytes += device->memory_use().pinned.peak;
  }
  std::ranges::transform(need.work, need.weights, need.work.begin(), std::minus());
  return need;
}

void DryRun::clear_cards() {
  pass_.reset();
  weights_.drop_transformer();
  weights_.drop_decoder();
}

StageNeed DryRun::encoding(const ResolvedRequest& resolved) {
  constexpr int kEnoughFrames = 3;
  clear_cards();
  options_ = pass_options(resolved);
  options_.may_search = false;
  std::vector<Condition> pixels = resolved.conditions;
  for (Condition& condition : pixels)
    condition.image = std::make_shared<Image>(Image{1, 1, {0, 0, 0}});
  const auto [frames, rows, columns] = resolved.shape.grid;
  return measure([&] {
    setup_ =
        EncodedRequest(model_, *runtime_.devices.whole, runtime_.arithmetic.type, resolved, pixels,
                       {std::min(frames, kEnoughFrames), rows, columns}, [](int, int) {})
            .pass_setup(model_.architecture, resolved);
  });
}

StageNeed DryRun::denoising(double streamed_share, int pieces) {
  if (!pass_ || options_.pieces != pieces) {
    clear_cards();
    options_.pieces = pieces;
    pass_ = std::make_unique<TransformerPass>(*runtime_.fabric, model_.architecture,
                                              runtime_.arithmetic, setup_, options_);
  }
  StageNeed most;
  for (int expert = 0; expert < count_of(model_.experts); ++expert) {
    pass_->drop_weights();
    weights_.drop_transformer();
    LoadedWeights loaded;
    StageNeed need = measure([&] {
      pass_->use_weights(loaded = weights_.transformer(expert, {streamed_share}, [] {}));
    });
    for (const StreamedLayer& layer : (*std::ranges::find_if(loaded, std::identity()))->streamed) {
      need.streamed_bytes += layer.bytes;
      for (const StreamedWeight& weight : layer.weights)
        need.converted_bytes += weight.converted ? weight.bytes() : 0;
    }
    if (expert == 0 || need.weights[0] + need.work[0] > most.weights[0] + most.work[0]) most = need;
  }
  // The homes that a search finds may give a rank a little more than its share.
  if (runtime_.fabric->devices().size() > 1 && !depends_on_data(setup_.pattern, setup_.shape)) {
    for (std::size_t& bytes : most.work) bytes += bytes / 20;
  }
  return most;
}

StageNeed DryRun::decoding(const Axes& grid, int rounds) {
  constexpr int kEnoughFrames = 9;
  clear_cards();
  const Latents latents({std::min(grid[0], kEnoughFrames), grid[1], grid[2]},
                        model_.architecture.latents);
  if (!runtime_.is_first()) return measure([] {});
  StageNeed need =
      measure([&] { decode_strips(weights_.decoders(), latents, rounds, [](const Strip&) {}); });
  need.is_blended = rounds > 1 && !weights_.decoders()[0].weights->takes_bands;
  need.flops *= 1.0 * grid[0] / latents.grid()[0];
  return need;
}

}  // namespace sparsp
