#pragma once

#include "pipeline/stored_run.hpp"
#include "request/resolved_request.hpp"

// Whether two runs give the same video: a checkpoint's and this one, or those of two processes.

namespace sparsp {

/// Of the pictures, the mask and the noise.
[[nodiscard]] Digests digest_request(const Request& request);
/// Those, and of the model's parts.
[[nodiscard]] Digests digest_inputs(const VideoModel& model, const FileWatch& files,
                                    const ResolvedRequest& resolved);

/// Throws InvalidArgument, naming a difference, unless `asked` can go on from `saved`.
void require_same_run(StoredRun saved, const StoredRun& asked, const VideoModel& model,
                      const ResolvedRequest& resolved);

/// Throws InvalidArgument unless this model's VAE is the one that the latents were made for.
void require_same_vae(const StoredRun& saved, const VideoModel& model, const FileWatch& files);

/// All that the processes of a job must agree on, with nothing that tells of the request.
[[nodiscard]] Digests terms_of(const StoredRun& run);

}  // namespace sparsp
