#include "pipeline/rehearsal.hpp"

#include "device/stand_in.hpp"
#include "pipeline/model_state.hpp"
#include "support/require.hpp"

namespace sparsp {

StageNeed Rehearsal::measure(const std::function<void()>& stage) const {
  const OpenDevices& devices = machinery_.devices;
  std::vector<Device*> all = devices.wholes();
  std::ranges::copy(devices.pointers(), std::back_inserter(all));
  for (const Device* device : all) {
    device->memory_use().restart_peak();
    device->memory_use().pinned.restart_peak();
  }
  const auto& first = dynamic_cast<const StandIn&>(*devices.whole);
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

void Rehearsal::clear_cards() {
  denoiser_.reset();
  weights_.drop_transformer();
  weights_.drop_decoder();
}

StageNeed Rehearsal::encoding(const Job& job) {
  constexpr int kEnoughFrames = 3;
  clear_cards();
  options_ = denoiser_options(job);
  options_.may_search = false;
  const Image pixel{1, 1, {0, 0, 0}};
  const auto [frames, rows, columns] = job.shape.grid;
  return measure([&] {
    input_ = Conditions(model_, *machinery_.devices.whole, machinery_.type, job,
                        job.completed.request.image ? &pixel : nullptr,
                        {std::min(frames, kEnoughFrames), rows, columns}, [](int, int) {})
                 .input_for(job);
  });
}

StageNeed Rehearsal::denoising(double streamed_share, int pieces) {
  if (!denoiser_ || options_.pieces != pieces) {
    clear_cards();
    options_.pieces = pieces;
    denoiser_ = std::make_unique<Denoiser>(*machinery_.fabric, model_.architecture, machinery_.type,
                                           input_, options_);
  }
  StageNeed most;
  for (int expert = 0; expert < count_of(model_.experts); ++expert) {
    denoiser_->drop_weights();
    weights_.drop_transformer();
    LoadedWeights loaded;
    StageNeed need = measure([&] {
      denoiser_->use_weights(loaded = weights_.transformer(expert, streamed_share, [] {}));
    });
    for (const StreamedLayer& layer : (*std::ranges::find_if(loaded, std::identity()))->streamed)
      need.streamed_bytes += layer.bytes;
    if (expert == 0 || need.weights[0] + need.work[0] > most.weights[0] + most.work[0]) most = need;
  }
  // The homes that a search finds may give a rank a little more than its share.
  if (machinery_.fabric->devices().size() > 1 && !depends_on_data(input_.pattern, input_.shape)) {
    for (std::size_t& bytes : most.work) bytes += bytes / 20;
  }
  return most;
}

StageNeed Rehearsal::decoding(const Axes& grid, int rounds) {
  constexpr int kEnoughFrames = 9;
  clear_cards();
  const Latents latents({std::min(grid[0], kEnoughFrames), grid[1], grid[2]},
                        model_.architecture.latents);
  if (!machinery_.is_first()) return measure([] {});
  StageNeed need =
      measure([&] { stream_frames(weights_.decoders(), latents, [](const Frame&) {}, {rounds}); });
  need.is_blended = rounds > 1 && !weights_.decoders()[0].weights->takes_bands;
  need.flops *= 1.0 * grid[0] / latents.grid()[0];
  return need;
}

std::uint64_t Model::estimate_memory(const Request& request, int ranks, int element_bytes) const {
  require(ranks >= 1 && ranks <= kMostRanks && (element_bytes == 2 || element_bytes == 4),
          "cannot estimate memory for {} ranks and {} bytes a value", ranks, element_bytes);
  const Job job(*state_->files, request);
  std::vector<DeviceInfo> cards(ranks);
  for (int rank = 0; rank < ranks; ++rank) cards[rank].card = rank;
  const DType type = element_bytes == 2 ? DType::bf16 : DType::f32;
  Rehearsal rehearsal(*state_->files, {cards, 0, {std::vector<RankSpeed>(ranks), {}}, type, type});
  const StageNeed encoding = rehearsal.encoding(job);
  const StageNeed denoising = rehearsal.denoising(0, 1);
  const StageNeed decoding = rehearsal.decoding(job.shape.grid, 1);
  return std::max(encoding.work[0], denoising.weights[0] + decoding.weights[0] +
                                        std::max(denoising.work[0], decoding.work[0]));
}

}  // namespace sparsp
