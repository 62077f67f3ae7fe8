#pragma once

#include <cublasLt.h>

#include <deque>
#include <map>
#include <vector>

#include "kernels/cuda/runtime.hpp"
#include "kernels/kernels.hpp"

namespace sparsp::kernels::cuda {

/// Matrix products through cuBLASLt. Chooses an algorithm once for each shape.
class Cublas {
 public:
  Cublas(cudaStream_t stream, int multiprocessors);

  void matmul(const Matmul& args);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  struct Product {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout weight;
    Layout input;
    Layout output;
    std::deque<cublasLtMatmulAlgo_t> algorithms;  ///< Best first. Those that fail are dropped.
  };

  [[nodiscard]] static Layout layout_of(const Matrix& matrix, int repeats);
  [[nodiscard]] Product prepare(const Matmul& args) const;
  void suit_to_slice(Product& product) const;

  cudaStream_t stream_;
  int multiprocessors_;
  bool is_on_slice_ = multiprocessors_ < current_device_attribute(cudaDevAttrMultiProcessorCount);
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Workspace workspace_;
  std::map<std::vector<std::int64_t>, Product> products_;
};

}  // namespace sparsp::kernels::cuda
