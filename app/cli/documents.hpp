#pragma once

#include "console.hpp"
#include "sparsp/pipeline.hpp"
#include "sparsp/video.hpp"

// The JSON that the program writes. docs/formats.md describes it.

namespace sparsp::cli {

/// What a video's metadata holds. `request` must be complete.
[[nodiscard]] Document describe_request(const ModelInfo& model, const Request& request,
                                        Precision precision);

/// What a video's metadata held. Null for another program's, or none.
[[nodiscard]] Document request_in(const VideoFileInfo& video);

/// What a report says of a run before it starts, but for the memory.
[[nodiscard]] Document describe_setting(const ModelInfo& model, const CompletedRequest& completed,
                                        const Pipeline& pipeline);
[[nodiscard]] Document describe_run(const Report& report, double total_seconds);
[[nodiscard]] Document describe_memory(const MemoryPlan& plan);

}  // namespace sparsp::cli
