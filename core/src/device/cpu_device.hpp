#pragma once

#include "device/device.hpp"

namespace sparsp {

/// Shares the processor's threads among `ranks` devices. Each computes on the calling thread, and
/// copies on threads of its own, so that transfers are ordered by events alone, as on a GPU.
[[nodiscard]] Devices open_cpu(int ranks);

}  // namespace sparsp
