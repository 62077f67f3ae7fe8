#pragma once

#include "sparsp/model.hpp"

namespace sparsp {

/// Names the model after its folder, then applies the folder's sparsp.json, in which a model may
/// give its own name, defaults and vocabulary.
void read_description(const std::filesystem::path& folder, ModelInfo& info);

}  // namespace sparsp
