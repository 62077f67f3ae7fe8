#pragma once

#include "sparsp/saved_run.hpp"
#include "support/json.hpp"
#include "weights/weight_file.hpp"

// The description of a run in its checkpoint's metadata.

namespace sparsp {

constexpr const char* kRunKey = "sparsp_run";
constexpr const char* kLatentsVersionKey = "sparsp_latents_version";
constexpr int kLatentsVersion = 1;

/// Without the image's pixels.
[[nodiscard]] Json describe_saved_run(const SavedRun& run);
/// As read_saved_run().
[[nodiscard]] std::optional<SavedRun> saved_run_in(const WeightFile& contents,
                                                   const std::filesystem::path& file);

}  // namespace sparsp
