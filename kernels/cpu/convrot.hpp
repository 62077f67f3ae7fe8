#pragma once

#include <cstddef>
#include <span>

namespace sparsp::kernels::cpu {

/// ConvRot's transform, not normalised: one pass for each factor of the Kronecker power.
inline void rotate_groups(std::span<float> row, std::size_t group) {
  for (std::size_t stride = 1; stride < group; stride *= 4) {
    for (std::size_t first = 0; first < row.size(); first += 4 * stride) {
      float* x = &row[first];
#pragma omp simd
      for (std::size_t i = 0; i < stride; ++i) {
        const float a = x[i];
        const float b = x[i + stride];
        const float c = x[i + 2 * stride];
        const float d = x[i + 3 * stride];
        x[i] = (a + b) + (c - d);
        x[i + stride] = (a + b) - (c - d);
        x[i + 2 * stride] = (c + d) + (a - b);
        x[i + 3 * stride] = (c + d) - (a - b);
      }
    }
  }
}

}  // namespace sparsp::kernels::cpu
