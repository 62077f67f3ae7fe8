#pragma once

#include "device/device.hpp"

namespace sparsp {

/// Does a copy on the lane's own thread. Tests put a slow or broken link in the place of memcpy.
using CpuMover = std::function<void(int rank, Lane lane, const Move& move)>;

/// Shares the processor's threads among `ranks` devices.
[[nodiscard]] Devices open_cpu(int ranks, const CpuMover& mover = {});

[[nodiscard]] std::unique_ptr<Device> open_cpu_threads(int threads);
[[nodiscard]] bool has_cores_for(int ranks);

}  // namespace sparsp
