#pragma once

#include "models/digests.hpp"
#include "sparsp/saved_run.hpp"
#include "support/json.hpp"
#include "weights/safetensors.hpp"

// A run in its checkpoint. docs/formats.md describes the file.

namespace sparsp {

struct StoredRun : SavedRun {
  Digests inputs;
  /// Version 1 has this in place of `inputs`; see fingerprint_of_version_1().
  std::optional<std::string> old_fingerprint;
};

/// Without the image's pixels.
[[nodiscard]] Json describe_saved_run(const SavedRun& run);

/// Adds the description and a checksum. A file that `may_be_shared` names no folder.
void write_stored_run(PendingFile& file, const StoredRun& run, const NamedTensors& tensors,
                      bool may_be_shared);
/// As read_saved_run().
[[nodiscard]] std::optional<StoredRun> stored_run_in(const WeightFile& contents);

}  // namespace sparsp
