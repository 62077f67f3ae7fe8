#pragma once

#include <cstdint>

namespace sparsp {

/// Of a start image, whether it comes from a file or from the caller's memory.
constexpr std::int64_t kMostPixels = std::int64_t{1} << 28U;

}  // namespace sparsp
