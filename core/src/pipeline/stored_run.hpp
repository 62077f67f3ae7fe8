#pragma once

#include "models/digests.hpp"
#include "sparsp/options.hpp"
#include "weights/safetensors.hpp"

// A run in its checkpoint. docs/formats.md describes the file.

namespace sparsp {

struct StoredRun : RunSettings {
  Digests inputs;
  int steps_done = 0;
  std::string removed_arithmetic;  ///< The options of an earlier release that its steps used.

  /// Its sparsity is then dense, for the steps that are left.
  [[nodiscard]] bool used_removed_sparsity() const;
};

/// Adds the description and a checksum. A file that `may_be_shared` names no folder.
void write_stored_run(PendingFile& file, const StoredRun& run, const NamedTensors& tensors,
                      bool may_be_shared);

/// As read_saved_run().
[[nodiscard]] std::optional<StoredRun> stored_run_in(const WeightFile& contents);

/// The request, but dense if it leaves the sparsity to `auto` and its checkpoint's is gone.
[[nodiscard]] Request as_resumed(Request request);

}  // namespace sparsp
