#include "pipeline/job.hpp"
#include "pipeline/model_state.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

/// Values on one rank: the state and its two companions, the MLP's rows, and attention's tiles.
double denoising_values(const TransformerSizes& model, double tokens, int ranks) {
  const auto width = static_cast<double>(model.width());
  const double tiles = ranks == 1 ? 3 : 1.25 * (6 - 3.0 / ranks) + 1.0 / 3;
  return tokens / ranks * ((3 + tiles) * width + std::max<double>(3 * width, model.mlp_width));
}

}  // namespace

std::uint64_t Model::estimate_memory(const Request& request, int ranks, int element_bytes) const {
  require(ranks >= 1 && element_bytes >= 1,
          "cannot estimate memory for {} ranks and {} bytes a value", ranks, element_bytes);
  const VideoModel& files = *state_->files;
  const Architecture& model = files.architecture;
  const Job job(files, request);
  const double values =
      std::max(denoising_values(model.sizes, volume_of(job.shape.grid), ranks),
               model.decoding_values_per_pixel * job.size.width * job.size.height);
  // The encoders only pass through, and two experts take turns.
  return static_cast<std::uint64_t>(values * element_bytes) +
         files.expert_size.bytes(element_bytes) + files.decoder_size.bytes(element_bytes);
}

}  // namespace sparsp
