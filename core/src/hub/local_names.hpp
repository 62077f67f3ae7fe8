#pragma once

#include "hub/settings.hpp"

// Many relative paths have the form of an id. A mistyped one must not be sent to the hub.

namespace sparsp::hub {

/// Whether `name` ends in "@main" or a commit, which says that an id is meant.
[[nodiscard]] bool is_explicit_id(const std::string& name);

/// Whether it starts as paths in ComfyUI and its like do.
[[nodiscard]] bool starts_with_usual_folder(const Id& id);

/// Whether it ends in no way that a repository or one of a model's files does.
[[nodiscard]] bool ends_as_a_path(const Id& id);

}  // namespace sparsp::hub
