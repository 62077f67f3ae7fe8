#pragma once

#include "sparsp/model.hpp"

namespace sparsp {

/// Applies the folder's sparsp.json, if it has one, in which a model may give its own name,
/// defaults and vocabulary.
void read_description(const std::filesystem::path& folder, ModelInfo& info);

}  // namespace sparsp
