#pragma once

#include <cstddef>

namespace sparsp {

/// What this process can still take without swapping, within its container's limit too. Cached
/// files count as free.
[[nodiscard]] std::size_t free_host_bytes();

}  // namespace sparsp
