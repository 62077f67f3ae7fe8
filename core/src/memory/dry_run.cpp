#include "memory/dry_run.hpp"

#include "device/meta_device.hpp"
#include "pipeline/model_state.hpp"
#include "support/require.hpp"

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
  const Image pixel{1, 1, {0, 0, 0}};
  const auto [frames, rows, columns] = resolved.shape.grid;
  return measure([&] {
    input_ = EncodedRequest(model_, *runtime_.devices.whole, runtime_.type, resolved,
                            resolved.completed.request.image ? &pixel : nullptr,
                            {std::min(frames, kEnoughFrames), rows, columns}, [](int, int) {})
                 .input_for(resolved);
  });
}

StageNeed DryRun::denoising(double streamed_share, int pieces) {
  if (!pass_ || options_.pieces != pieces) {
    clear_cards();
    options_.pieces = pieces;
    pass_ = std::make_unique<TransformerPass>(*runtime_.fabric, model_.architecture, runtime_.type,
                                              input_, options_);
  }
  StageNeed most;
  for (int expert = 0; expert < count_of(model_.experts); ++expert) {
    pass_->drop_weights();
    weights_.drop_transformer();
    LoadedWeights loaded;
    StageNeed need = measure(
        [&] { pass_->use_weights(loaded = weights_.transformer(expert, streamed_share, [] {})); });
    for (const StreamedLayer& layer : (*std::ranges::find_if(loaded, std::identity()))->streamed)
      need.streamed_bytes += layer.bytes;
    if (expert == 0 || need.weights[0] + need.work[0] > most.weights[0] + most.work[0]) most = need;
  }
  // The homes that a search finds may give a rank a little more than its share.
  if (runtime_.fabric->devices().size() > 1 && !depends_on_data(input_.pattern, input_.shape)) {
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
      measure([&] { stream_frames(weights_.decoders(), latents, [](const Frame&) {}, {rounds}); });
  need.is_blended = rounds > 1 && !weights_.decoders()[0].weights->takes_bands;
  need.flops *= 1.0 * grid[0] / latents.grid()[0];
  return need;
}

std::uint64_t Model::estimate_memory(const Request& request, int ranks, int element_bytes) const {
  require(ranks >= 1 && ranks <= kMostRanks && (element_bytes == 2 || element_bytes == 4),
          "cannot estimate memory for {} ranks and {} bytes a value", ranks, element_bytes);
  const ResolvedRequest resolved(*state_->files, request);
  std::vector<DeviceInfo> cards(ranks);
  for (int rank = 0; rank < ranks; ++rank) cards[rank].card = rank;
  const DType type = element_bytes == 2 ? DType::bf16 : DType::f32;
  DryRun dry_run(*state_->files, {cards, 0, {std::vector<RankSpeed>(ranks), {}}, type, type});
  const StageNeed encoding = dry_run.encoding(resolved);
  const StageNeed denoising = dry_run.denoising(0, 1);
  const StageNeed decoding = dry_run.decoding(resolved.shape.grid, 1);
  return std::max(encoding.work[0], denoising.weights[0] + decoding.weights[0] +
                                        std::max(denoising.work[0], decoding.work[0]));
}

}  // namespace sparsp
