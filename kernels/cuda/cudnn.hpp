#pragma once

#include <cudnn.h>

#include <map>
#include <vector>

#include "kernels/cuda/runtime.hpp"
#include "kernels/kernels.hpp"

namespace sparsp::kernels::cuda {

/// Convolutions through cuDNN. Chooses an algorithm once for each shape.
class Cudnn {
 public:
  explicit Cudnn(cudaStream_t stream);

  void convolve_without_bias(const Convolution& args);

 private:
  using Tensor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  struct Prepared {
    Tensor input;
    Tensor output;
    Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter;
    Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution;
    cudnnConvolutionFwdAlgo_t algorithm{};
  };

  [[nodiscard]] static Prepared describe(const Convolution& args);
  void choose_algorithm(Prepared& prepared);

  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  Workspace workspace_;
  std::size_t workspace_bytes_ = 0;
  std::map<std::vector<std::int64_t>, Prepared> prepared_;
};

}  // namespace sparsp::kernels::cuda
