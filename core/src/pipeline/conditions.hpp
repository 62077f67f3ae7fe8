#pragma once

#include "pipeline/denoiser.hpp"
#include "pipeline/job.hpp"

namespace sparsp {

/// What the encoders made of a request.
struct Conditions {
  /// `image` and `grid` are the job's, unless a rehearsal makes do with less. `progress` may throw
  /// to stop, and is repeated while the image is encoded.
  Conditions(const VideoModel& model, Device& device, DType type, const Job& job,
             const Image* image, const Axes& grid, const LayerProgress& progress);

  [[nodiscard]] DenoiserInput input_for(const Job& job) const;

  std::vector<Prompt> prompts;
  EncodedImage start;
};

/// Those that the job decides.
[[nodiscard]] DenoiserOptions denoiser_options(const Job& job);

}  // namespace sparsp
