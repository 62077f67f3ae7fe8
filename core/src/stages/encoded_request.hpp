#pragma once

#include <list>

#include "models/digests.hpp"
#include "pass/clip_pass.hpp"
#include "request/resolved_request.hpp"

namespace sparsp {

/// The encoders' latest results, which the next videos may share.
class KeptEncodings {
 public:
  [[nodiscard]] bool holds(const ResolvedRequest& resolved) const;

 private:
  friend struct EncodedRequest;

  /// By all of a request's prompts, since what is encoded together may round differently.
  std::list<std::pair<std::vector<PromptTokens>, std::vector<Conditioning>>> prompts_;
  std::list<std::pair<Digests, EncodedConditions>> conditions_;
};

/// What the encoders made of a request.
struct EncodedRequest {
  /// `conditions` and `grid` are the request's, unless a dry run makes do with less. `progress` may
  /// throw to stop, and is repeated while the conditions are encoded.
  EncodedRequest(const VideoModel& model, Device& device, DType type,
                 const ResolvedRequest& resolved, const Conditions& conditions, const Axes& grid,
                 KeptEncodings& kept, const LayerProgress& progress);

  /// Throws, and names the encoder, for a NaN or an infinity.
  void require_finite() const;
  [[nodiscard]] PassSetup pass_setup(const Architecture& model,
                                     const ResolvedRequest& resolved) const;

  std::vector<Conditioning> prompts;
  EncodedConditions given;
};

/// Those that the request decides.
[[nodiscard]] PassOptions pass_options(const ResolvedRequest& resolved);

}  // namespace sparsp
