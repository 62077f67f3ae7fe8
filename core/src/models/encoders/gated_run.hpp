#pragma once

#include "models/layers/dense_attention.hpp"

namespace sparsp {

/// A layer of T5 or Llama: RMS norms, no biases, and a gated MLP.
struct GatedLayer {
  Tensor attention_norm, query, key, value, out, mlp_norm, gate, up, down;
};

/// Takes tokens through such layers. The residual stream stays in fp32.
class GatedRun {
 public:
  /// Replaces the queries by attention's result.
  using Attend =
      std::function<void(const Matrix& queries, const Matrix& keys, const Matrix& values)>;

  GatedRun(Device& device, DType type, std::span<const float> embedded, std::int64_t width,
           float epsilon)
      : device_(device),
        type_(type),
        epsilon_(epsilon),
        state_(device.upload(embedded, width, DType::f32)),
        exact_(device.tensor(DType::f32, state_.rows, width)),
        normed_(device.tensor(type, state_.rows, width)) {}

  /// Waits for the result, so that the layer's weights can go.
  void apply(const GatedLayer& layer, const Attend& attend, bool gates_with_gelu) {
    using kernels::Operation;
    kernels::Kernels& ops = device_.kernels();
    const auto project = [&](const Tensor& weight, int slot, bool gelu = false) {
      const Matrix output = device_.fit(results_.at(slot), type_, state_.rows, weight.rows);
      ops.matmul({.input = normed_, .weight = weight, .output = output, .gelu = gelu});
      return output;
    };
    normalize(layer.attention_norm);
    const Matrix queries = project(layer.query, 0);
    attend(queries, project(layer.key, 1), project(layer.value, 2));
    ops.matmul({.input = queries, .weight = layer.out, .output = state_, .accumulate = true});
    normalize(layer.mlp_norm);
    const Matrix gate = project(layer.gate, 0, gates_with_gelu);
    if (!gates_with_gelu) ops.elementwise({Operation::silu, gate, {}, gate});
    ops.elementwise({Operation::multiply, gate, project(layer.up, 1), gate});
    ops.matmul({.input = gate, .weight = layer.down, .output = state_, .accumulate = true});
    device_.synchronize();
  }

  /// Returns the result in fp32.
  const Matrix& normalize(const Tensor& weight) {
    device_.kernels().normalize({state_, exact_, weight.floats(), nullptr, epsilon_});
    device_.kernels().elementwise({kernels::Operation::copy, exact_, {}, normed_});
    return exact_;
  }

  [[nodiscard]] const Matrix& state() const { return state_; }

 private:
  Device& device_;
  DType type_;
  float epsilon_;
  Tensor state_, exact_, normed_;
  std::array<Buffer, 3> results_;
};

}  // namespace sparsp
