#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "kernels/cpu/int8.hpp"
#include "tests/support/backends.hpp"

#ifdef SPARSP_HAS_CUDA
#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/runtime.hpp"
#endif

namespace sparsp::testing {

/// Calls the 8-bit products by name, so that a test reaches every variant that the card can run.
class OnEveryInt8Backend : public OnEveryBackend {
 protected:
  template <typename Args>
  using Variants = std::vector<std::function<void(const Args&)>>;

#ifdef SPARSP_HAS_CUDA
  [[nodiscard]] cudaStream_t stream() const {
    return static_cast<cudaStream_t>(device().stream_of(Lane::compute));
  }
  [[nodiscard]] static bool is_hopper() {
    return kernels::cuda::current_device_attribute(cudaDevAttrComputeCapabilityMajor) == 9;
  }
#endif

  void run(const kernels::Op& op) { ops().launch(op); }

  // Few multiprocessors make Hopper's thread blocks take several tasks or tiles each.

  Variants<kernels::Int8Attention> variants([[maybe_unused]] const kernels::Int8Attention& shape) {
    Variants<kernels::Int8Attention> all;
    if (device().is_cpu()) return {kernels::cpu::attend_int8};
#ifdef SPARSP_HAS_CUDA
    for (int i = 0; i < kernels::cuda::kInt8AttentionVariants; ++i)
      all.emplace_back(
          [=, this](const auto& args) { kernels::cuda::attend_int8(args, stream(), i); });
    if (is_hopper() && kernels::cuda::suits_wgmma(shape)) {
      all.emplace_back([this, tickets = keep(std::vector<unsigned>(1))](const auto& args) {
        kernels::cuda::attend_int8_wgmma(args, tickets, 2, stream());
      });
    }
#endif
    return all;
  }

  Variants<kernels::Int8Matmul> variants([[maybe_unused]] const kernels::Int8Matmul& shape) {
    Variants<kernels::Int8Matmul> all;
    if (device().is_cpu()) return {kernels::cpu::matmul_int8};
#ifdef SPARSP_HAS_CUDA
    for (int i = 0; i < kernels::cuda::kInt8MatmulVariants; ++i)
      all.emplace_back(
          [=, this](const auto& args) { kernels::cuda::matmul_int8(args, 1, stream(), i); });
    if (is_hopper() && kernels::cuda::suits_wgmma(shape))
      all.emplace_back(
          [this](const auto& args) { kernels::cuda::matmul_int8_wgmma(args, 4, stream()); });
#endif
    return all;
  }

  /// A copy on the device, which lasts as long as the test.
  template <typename Value>
  Value* keep(const std::vector<Value>& values) {
    return kept_.emplace_back(device().upload_table(values)).template as<Value>();
  }

  Matrix keep(const std::vector<float>& values, std::int64_t columns, DType as = type()) {
    Tensor tensor = device().upload(values, columns, as);
    kept_.push_back(std::move(tensor.storage));
    return {.data = tensor.data, .type = as, .rows = tensor.rows, .columns = columns};
  }

  template <typename Value>
  std::vector<Value> read(const Value* from, std::int64_t count) {
    std::vector<Value> values(count);
    device().copy(values.data(), from, count * sizeof(Value), Lane::compute);
    device().synchronize();
    return values;
  }

  static bool have_same_bits(const std::vector<float>& a, const std::vector<float>& b) {
    return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
  }

  static std::vector<double> widened(const std::vector<float>& values) {
    return {values.begin(), values.end()};
  }

 private:
  std::vector<Buffer> kept_;
};

}  // namespace sparsp::testing
