#pragma once

#include <cudnn.h>

#include <map>
#include <vector>

#include "kernels/cuda/runtime.hpp"
#include "kernels/kernels.hpp"

namespace sparsp::kernels::cuda {

/// Convolutions through cuDNN. Its kernels take large clusters, so they need a whole card.
class Cudnn {
 public:
  explicit Cudnn(cudaStream_t stream);

  void convolve(const Convolution& args);

 private:
  using Tensor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  struct HandleReturn {
    int card;
    void operator()(cudnnHandle_t handle) const;
  };

  struct Prepared {
    Tensor input;
    Tensor output;
    Tensor bias;
    Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter;
    Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution;
  };

  [[nodiscard]] static Prepared describe(const Convolution& args);
  void reserve_workspace(const Prepared& prepared);

  std::unique_ptr<cudnnContext, HandleReturn> handle_;
  Owned<cudnnActivationDescriptor_t, cudnnDestroyActivationDescriptor> identity_;
  Workspace workspace_;
  std::size_t workspace_bytes_ = 0;
  std::map<std::vector<std::int64_t>, Prepared> prepared_;
};

}  // namespace sparsp::kernels::cuda
