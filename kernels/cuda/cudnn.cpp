#include "kernels/cuda/cudnn.hpp"

#include <array>
#include <mutex>

namespace sparsp::kernels::cuda {
namespace {

// The only one that adds a bias without an activation. Others want far larger workspaces too.
constexpr auto kAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;

void check_cudnn(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuDNN failed: ") + cudnnGetErrorString(status));
  }
}

template <typename Owner, typename Create>
void create(Owner& owner, Create make) {
  typename Owner::pointer handle = nullptr;
  check_cudnn(make(&handle));
  owner.reset(handle);
}

/// Destroying a handle does not unload the modules that it loaded, so handles are used again.
class IdleHandles {
 public:
  cudnnHandle_t take(int card) {
    const std::scoped_lock lock(mutex_);
    if (const auto idle = by_card_.extract(card)) return idle.mapped();
    cudnnHandle_t handle = nullptr;
    check_cudnn(cudnnCreate(&handle));
    return handle;
  }

  void put_back(int card, cudnnHandle_t handle) {
    const std::scoped_lock lock(mutex_);
    by_card_.emplace(card, handle);
  }

 private:
  std::mutex mutex_;
  std::multimap<int, cudnnHandle_t> by_card_;
};

/// Never destroyed, because a caller's own static pipeline may end later.
IdleHandles& idle_handles() {
  static auto* const handles = new IdleHandles;
  return *handles;
}

}  // namespace

void Cudnn::HandleReturn::operator()(cudnnHandle_t handle) const {
  cudnnSetStream(handle, nullptr);
  idle_handles().put_back(card, handle);
}

Cudnn::Cudnn(cudaStream_t stream) {
  const int card = current_card();
  handle_ = {idle_handles().take(card), {card}};
  check_cudnn(cudnnSetStream(handle_.get(), stream));
  create(identity_, cudnnCreateActivationDescriptor);
  check_cudnn(cudnnSetActivationDescriptor(identity_.get(), CUDNN_ACTIVATION_IDENTITY,
                                           CUDNN_PROPAGATE_NAN, 0));
}

Cudnn::Prepared Cudnn::describe(const Convolution& args) {
  const bool is_fp32 = args.input.type == DType::f32;
  const cudnnDataType_t type = is_fp32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_BFLOAT16;
  const auto [frames, rows, columns] = args.kernel;
  // A kernel one frame deep runs as a batch of 2D convolutions, which are better served.
  const bool is_flat = frames == 1;
  const int rank = is_flat ? 4 : 5;
  const auto describe_tensor = [&](Tensor& tensor, const Matrix& matrix, std::array<int, 3> size) {
    const auto [count, height, width] = size;
    const int channels = static_cast<int>(matrix.columns);
    const auto sizes = is_flat ? std::array{count, channels, height, width, 0}
                               : std::array{1, channels, count, height, width};
    create(tensor, cudnnCreateTensorDescriptor);
    check_cudnn(
        cudnnSetTensorNdDescriptorEx(tensor.get(), CUDNN_TENSOR_NHWC, type, rank, sizes.data()));
  };

  Prepared prepared;
  describe_tensor(prepared.input, args.input, args.input_size());
  describe_tensor(prepared.output, args.output, args.output_size());
  const int inputs = static_cast<int>(args.input.columns);
  const int outputs = static_cast<int>(args.output.columns);
  const std::array bias{1, outputs, 1, 1, 1};
  create(prepared.bias, cudnnCreateTensorDescriptor);
  check_cudnn(cudnnSetTensorNdDescriptorEx(prepared.bias.get(), CUDNN_TENSOR_NHWC, type, rank,
                                           bias.data()));
  const auto filter = is_flat ? std::array{outputs, inputs, rows, columns, 0}
                              : std::array{outputs, inputs, frames, rows, columns};
  create(prepared.filter, cudnnCreateFilterDescriptor);
  check_cudnn(cudnnSetFilterNdDescriptor(prepared.filter.get(), type, CUDNN_TENSOR_NHWC, rank,
                                         filter.data()));
  const std::array padding{0, args.padding(1), args.padding(2)};
  const std::array strides{1, args.stride, args.stride};
  const std::array ones{1, 1, 1};
  create(prepared.convolution, cudnnCreateConvolutionDescriptor);
  check_cudnn(cudnnSetConvolutionNdDescriptor(
      prepared.convolution.get(), rank - 2, &padding[is_flat ? 1 : 0], &strides[is_flat ? 1 : 0],
      ones.data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  // Left to itself, cuDNN would round fp32 operands to TF32.
  check_cudnn(cudnnSetConvolutionMathType(prepared.convolution.get(),
                                          is_fp32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH));
  return prepared;
}

void Cudnn::reserve_workspace(const Prepared& prepared) {
  std::size_t bytes = 0;
  check_cudnn(cudnnGetConvolutionForwardWorkspaceSize(
      handle_.get(), prepared.input.get(), prepared.filter.get(), prepared.convolution.get(),
      prepared.output.get(), kAlgorithm, &bytes));
  if (bytes <= workspace_bytes_) return;
  workspace_ = allocate_workspace(bytes);
  workspace_bytes_ = bytes;
}

void Cudnn::convolve(const Convolution& args) {
  const std::vector<std::int64_t> key{
      args.input.rows,   args.input.columns, args.output.columns,
      args.height,       args.width,         args.kernel[0],
      args.kernel[1],    args.kernel[2],     static_cast<std::int64_t>(args.input.type),
      args.pads ? 1 : 0, args.stride};
  auto found = prepared_.find(key);
  if (found == prepared_.end()) {
    Prepared fresh = describe(args);
    reserve_workspace(fresh);
    found = prepared_.emplace(key, std::move(fresh)).first;
  }
  const Prepared& prepared = found->second;
  const float scale = 1;
  const float keep = args.accumulate ? 1 : 0;
  check_cudnn(cudnnConvolutionBiasActivationForward(
      handle_.get(), &scale, prepared.input.get(), args.input.data, prepared.filter.get(),
      args.weight.data, prepared.convolution.get(), kAlgorithm, workspace_.get(), workspace_bytes_,
      &keep, prepared.output.get(), args.output.data, prepared.bias.get(), args.bias.data,
      identity_.get(), prepared.output.get(), args.output.data));
}

}  // namespace sparsp::kernels::cuda
