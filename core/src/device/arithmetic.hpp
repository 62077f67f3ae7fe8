#pragma once

#include "kernels/matrix.hpp"
#include "sparsp/hardware.hpp"

namespace sparsp {

/// The types behind a Precision.
struct Arithmetic {
  kernels::DType type = kernels::DType::f32;
  /// For self-attention and the blocks' linear layers, in place of `type`.
  bool is_int8 = false;

  [[nodiscard]] kernels::DType gemm_type() const { return is_int8 ? kernels::DType::i8 : type; }
  [[nodiscard]] Precision precision() const {
    if (is_int8) return Precision::int8;
    return type == kernels::DType::f32 ? Precision::fp32 : Precision::bf16;
  }
};

}  // namespace sparsp
