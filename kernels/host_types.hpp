#pragma once

#include "kernels/bfloat16.hpp"
#include "kernels/float8.hpp"
#include "kernels/matrix.hpp"

namespace sparsp::kernels {

/// Calls `visit` with a value of the host's type for `type`.
template <typename Visit>
auto with_host_type(DType type, const Visit& visit) {
  if (type == DType::f32) return visit(float());
  return type == DType::bf16 ? visit(Bfloat16()) : visit(Float8());
}

}  // namespace sparsp::kernels
