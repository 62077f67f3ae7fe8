#include "pipeline/job.hpp"
#include "pipeline/model_state.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

/// Values on one rank: the state and its two companions, the MLP's rows, and attention's tiles.
double denoising_values(const wan::TransformerConfig& model, double tokens, int ranks) {
  const auto width = static_cast<double>(model.width());
  const double tiles = ranks == 1 ? 3 : 1.25 * (6 - 3.0 / ranks) + 1.0 / 3;
  return tokens / ranks * ((3 + tiles) * width + std::max<double>(3 * width, model.mlp_width));
}

/// Two remembered frames for each convolution, and the last level's working frames.
double decoding_values(const wan::VaeConfig& vae, double pixels) {
  constexpr int kWorkingFrames = 18;
  double values = kWorkingFrames * pixels * vae.widths.back();
  for (auto width = vae.widths.rbegin(); width + 1 != vae.widths.rend(); ++width, pixels /= 4) {
    values += 4.0 * vae.blocks_per_level * pixels * *width;
  }
  return values;
}

}  // namespace

std::uint64_t Model::estimate_memory(const Request& request, int ranks, int element_bytes) const {
  require(ranks >= 1 && element_bytes >= 1,
          "cannot estimate memory for {} ranks and {} bytes a value", ranks, element_bytes);
  const wan::Model& files = state_->files;
  const Job job(files, info().defaults, request);
  double values = std::max(denoising_values(files.transformer, volume_of(job.shape.grid), ranks),
                           decoding_values(files.vae, 1.0 * job.size.width * job.size.height));
  for (const ModelPart& part : info().parts) {
    // The text encoder only passes through.
    if (part.name != "text_encoder") values += static_cast<double>(part.parameters);
  }
  return static_cast<std::uint64_t>(values * element_bytes);
}

}  // namespace sparsp
