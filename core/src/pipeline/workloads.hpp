#pragma once

#include "models/architecture.hpp"

namespace sparsp {

/// That of one of workload_names(), or of a Diffusers folder.
[[nodiscard]] Architecture architecture_named(const std::string& model);

}  // namespace sparsp
