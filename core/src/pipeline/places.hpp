#pragma once

#include "support/json.hpp"

// Latents get passed around, so the paths of their model stay on the computer that made them.

namespace sparsp {

/// Returns the key to find them by. If they cannot be kept, the user names the model instead.
[[nodiscard]] std::string remember_places(const Json& places);
/// Empty unless this user's SparSP has remembered them.
[[nodiscard]] Json recall_places(const std::string& key);

}  // namespace sparsp
