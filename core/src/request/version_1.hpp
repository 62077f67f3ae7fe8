#pragma once

#include "models/video_model.hpp"
#include "sparsp/options.hpp"
#include "support/json_fwd.hpp"

// All that is particular to reading version 1 of the stored formats.

namespace sparsp::version_1 {

/// Turns a checkpoint's description into that of version 2. Its `inputs` then hold only
/// `kFingerprint`, which version 1 had in their place.
[[nodiscard]] Json upgrade_run(const Json& run, const std::string& stored_fingerprint);

/// That release's `auto` dropped the blocks that it skipped.
[[nodiscard]] bool is_auto(const std::string& sparsity);
constexpr const char* kRemovedSparsity = "--sparsity auto of 0.1.0";

/// Resolves what a run left to that release's defaults, and replaces arithmetic that is gone by one
/// at least as exact.
void migrate(OptionValues& values);
/// What migrate() replaces, as in "--qk int8". Empty if nothing.
[[nodiscard]] std::string removed_arithmetic(const OptionValues& values);

constexpr const char* kFingerprint = "fingerprint";
/// A sum of CRC-32s over the first bytes of the transformer's and the LoRAs' tensors.
[[nodiscard]] std::string fingerprint(const VideoModel& model);

}  // namespace sparsp::version_1
