#pragma once

#include <memory>

#include "kernels/kernels.hpp"

namespace sparsp::kernels::cpu {

/// Matrix products and convolutions. Keeps one compiled primitive for each shape it has seen.
class OneDnn {
 public:
  OneDnn();
  OneDnn(const OneDnn&) = delete;
  OneDnn& operator=(const OneDnn&) = delete;
  ~OneDnn();

  void matmul(const Matmul& args);
  void convolve(const Convolution& args);

  [[nodiscard]] static bool supports_bf16();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sparsp::kernels::cpu
