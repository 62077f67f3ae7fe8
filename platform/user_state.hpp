#pragma once

#include "support/json.hpp"

// What stays on this computer, in the user's state folder: the paths behind videos and latents,
// which get passed around, and which clips a batch has made.

namespace sparsp {

/// Does nothing if the folder cannot be written.
void remember(const std::string& key, const Json& value);
/// Empty unless this user's SparSP has remembered it.
[[nodiscard]] Json recall(const std::string& key);

}  // namespace sparsp
