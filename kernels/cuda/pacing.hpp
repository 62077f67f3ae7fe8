#pragma once

#include <cuda_runtime_api.h>

namespace sparsp::kernels::cuda {

/// Takes `seconds` of a link's time, and holds the stream until then. `free_at` is on the card.
void take_link_time(unsigned long long* free_at, double seconds, cudaStream_t stream);

}  // namespace sparsp::kernels::cuda
