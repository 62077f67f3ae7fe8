#pragma once

#include "pass/transformer_pass.hpp"
#include "request/resolved_request.hpp"

namespace sparsp {

/// What the encoders made of a request.
struct EncodedRequest {
  /// `image` and `grid` are the job's, unless a dry run makes do with less. `progress` may throw
  /// to stop, and is repeated while the image is encoded.
  EncodedRequest(const VideoModel& model, Device& device, DType type,
                 const ResolvedRequest& resolved, const Image* image, const Axes& grid,
                 const LayerProgress& progress);

  [[nodiscard]] PassSetup input_for(const ResolvedRequest& resolved) const;

  std::vector<Conditioning> prompts;
  EncodedImage start;
};

/// Those that the job decides.
[[nodiscard]] PassOptions pass_options(const ResolvedRequest& resolved);

}  // namespace sparsp
