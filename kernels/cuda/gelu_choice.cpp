#include "kernels/cuda/gelu_choice.hpp"

#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/trial.hpp"

namespace sparsp::kernels::cuda {

void matmul_then_gelu(Cublas& cublas, Matmul args, cudaStream_t stream) {
  args.gelu = false;
  cublas.matmul(args);
  elementwise({Operation::tanh_gelu, args.output, {}, args.output}, stream);
}

bool fuses_gelu(Cublas& cublas, cudaStream_t stream) {
  // The two round differently, so noise must not decide.
  constexpr float kClearGain = 0.85F;
  const auto time = [&] {
    Trial trial(stream);
    const auto matrix = [&](std::int64_t rows, std::int64_t columns) {
      return Matrix{trial.filled(2 * rows * columns), DType::bf16, rows, columns};
    };
    const Matmul args{.input = matrix(1024, 1536),
                      .weight = matrix(4096, 1536),
                      .output = matrix(1024, 4096),
                      .bias = matrix(1, 4096),
                      .gelu = true};
    return trial.fastest({0, 1}, kClearGain, [&](int variant) {
      variant == 0 ? cublas.matmul(args) : matmul_then_gelu(cublas, args, stream);
    });
  };
  static Choices choices;
  return choices.once_a_card(0, time) == 0;
}

}  // namespace sparsp::kernels::cuda
