#pragma once

#include "kernels/bfloat16.hpp"
#include "kernels/matrix.hpp"

namespace sparsp::kernels {

/// Calls `visit` with a value of the host's type for `type`, which is fp32 or bf16.
template <typename Visit>
auto with_host_type(DType type, const Visit& visit) {
  return type == DType::f32 ? visit(float()) : visit(Bfloat16());
}

}  // namespace sparsp::kernels
