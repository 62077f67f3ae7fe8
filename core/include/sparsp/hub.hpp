#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "sparsp/abi.hpp"

// Models from the Hugging Face hub, in the cache and with the variables of its own clients.
// An id is "ORG/NAME", or "ORG/NAME/PATH" for one file, with "@REVISION" at the end if wanted.

namespace sparsp {

struct PullProgress {
  std::string file;
  std::uint64_t done_bytes = 0;  ///< Of all files that were missing.
  std::uint64_t total_bytes = 0;
};

/// Either may be empty. Both are called on the thread that pulls.
struct PullCallbacks {
  std::function<void(const PullProgress&)> on_progress;
  std::function<bool()> should_cancel;
};

/// Fetches the files that are needed and missing, checks them, and returns the folder or the file.
/// Throws InvalidArgument if the hub lacks or refuses it, or Cancelled; a later call goes on from
/// there. With HF_HUB_OFFLINE it throws unless the cache holds all of them.
SPARSP_API std::filesystem::path pull(const std::string& id, const PullCallbacks& callbacks = {});

/// Whether locate_model() would ask the hub.
[[nodiscard]] SPARSP_API bool needs_pull(const std::string& model);

/// `model` itself if it exists, is no id, or looks like a path: its first folder exists, or has a
/// name such as "ComfyUI", "models" or "loras". "@main" at the end marks such a name as an id.
/// Otherwise its place in the cache, once it is whole there.
[[nodiscard]] SPARSP_API std::filesystem::path locate_model(const std::string& model,
                                                            const PullCallbacks& callbacks = {});

}  // namespace sparsp
