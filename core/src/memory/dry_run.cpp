#include "memory/dry_run.hpp"

#include "device/meta_device.hpp"

namespace sparsp {
namespace {

void count_streamed(const TransformerWeights& weights, int card, StageNeed& need) {
  std::size_t streamed = 0;
  std::size_t converted = 0;
  std::size_t read = 0;
  for (const StreamedLayer& layer : weights.streamed) {
    streamed += layer.bytes;
    for (const StreamedWeight& weight : layer.weights)
      (weight.converted ? converted : read) +=
          weight.converted ? weight.bytes() : weight.source.bytes.size();
  }
  need.streamed_bytes[card] = streamed;
  need.converted_bytes = std::max(need.converted_bytes, converted);
  need.read_bytes = std::max(need.read_bytes, read);
}

}  // namespace

StageNeed DryRun::measure(const std::function<void()>& stage) const {
  const OpenDevices& devices = runtime_.devices;
  std::vector<Device*> all = devices.wholes();
  std::ranges::copy(devices.pointers(), std::back_inserter(all));
  for (const Device* device : all) {
    device->memory_use().restart_peak();
    device->memory_use().pinned.restart_peak();
  }
  const auto flops_of = [](const Device* whole) {
    return dynamic_cast<const MetaDevice&>(*whole).flops();
  };
  StageNeed need;
  for (const Device* whole : devices.wholes()) need.flops.push_back(-flops_of(whole));
  stage();
  for (const Device* whole : devices.wholes()) {
    need.flops[need.weights.size()] += flops_of(whole);
    need.weights.push_back(whole->memory_use().now);
  }
  need.streamed_bytes.resize(need.weights.size());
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
  Conditions pixels = resolved.conditions;
  const Image pixel{1, 1, {0, 0, 0}};
  for (auto* image : {&pixels.first, &pixels.last}) {
    if (*image) *image = std::make_shared<Image>(pixel);
  }
  if (pixels.video) pixels.video = std::make_shared<SourceVideo>(SourceVideo{{pixel}});
  KeptEncodings none;
  const auto [frames, rows, columns] = resolved.shape.grid;
  StageNeed need = measure([&] {
    setup_ =
        EncodedRequest(model_, *runtime_.devices.whole, runtime_.arithmetic.type, resolved, pixels,
                       {std::min(frames, kEnoughFrames), rows, columns}, none, [](int, int) {})
            .pass_setup(model_.architecture, resolved);
  });
  // Nearly all of them are the VAE's. A start image is a whole video to it, unless it is tokens.
  if (model_.info.image_use == ImageUse::required || pixels.video)
    need.flops[0] *= std::max(1.0, 1.0 * frames / kEnoughFrames);
  return need;
}

std::vector<RankGroup> DryRun::groups(const StepsWay& way) const {
  return arrange_pass(runtime_.fabric_among(way.cards).topology(), model_.architecture,
                      runtime_.arithmetic, setup_, way.applied_to(options_));
}

StageNeed DryRun::denoising(const StepsWay& way) {
  const Fabric& fabric = runtime_.fabric_among(way.cards);
  const auto key_of = [](const StepsWay& one) {
    return std::tie(one.cards, one.pieces, one.may_split_guidance, one.streaming_seconds);
  };
  if (!pass_ || key_of(way_) != key_of(way)) {
    clear_cards();
    way_ = way;
    pass_ = std::make_unique<ClipPass>(fabric, model_.architecture, runtime_.arithmetic, setup_,
                                       way.applied_to(options_));
  }
  StageNeed most;
  for (int expert = 0; expert < count_of(model_.experts); ++expert) {
    pass_->drop_weights();
    weights_.drop_transformer();
    LoadedWeights loaded;
    StageNeed need = measure([&] {
      pass_->use_weights(loaded = weights_.transformer(fabric, expert, way.streaming, [] {}));
    });
    for (std::size_t rank = 0; rank < loaded.size(); ++rank) {
      if (loaded[rank] != nullptr)
        count_streamed(*loaded[rank], runtime_.devices.card_of(*fabric.devices()[rank]), need);
    }
    const int card = way.cards[0];
    if (expert == 0 || need.weights[card] + need.work[card] > most.weights[card] + most.work[card])
      most = need;
  }
  // The homes that a search finds may give a rank a little more than its share.
  if (fabric.devices().size() > 1 && !depends_on_data(setup_.pattern, setup_.shape)) {
    for (std::size_t& bytes : most.work) bytes += bytes / 20;
  }
  return most;
}

StageNeed DryRun::decoding(const Axes& grid, int rounds, const std::vector<int>& cards) {
  constexpr int kEnoughFrames = 9;
  clear_cards();
  const Latents latents({std::min(grid[0], kEnoughFrames), grid[1], grid[2]},
                        model_.architecture.latents);
  if (!runtime_.is_first()) return measure([] {});
  StageNeed need = measure(
      [&] { decode_strips(weights_.decoders(cards), latents, rounds, [](const Strip&) {}); });
  need.is_blended = rounds > 1 && !weights_.decoders(cards)[0].weights->takes_bands;
  for (double& flops : need.flops) flops *= 1.0 * grid[0] / latents.grid()[0];
  return need;
}

}  // namespace sparsp
