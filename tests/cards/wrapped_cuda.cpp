#include "tests/cards/wrapped_cuda.hpp"

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

namespace {

int shown_cards = 1;
std::size_t last_card_bytes = 0;
thread_local int shown_current = 0;

/// The card of each allocation, and of each handle as if it were one of a byte.
class Tags {
 public:
  template <typename Status, typename Handle>
  Status add(Status status, Handle* const* made, std::size_t bytes = 1) {
    const std::scoped_lock lock(mutex_);
    if (status == Status{})
      by_start_[reinterpret_cast<const char*>(*made)] = {bytes, shown_current};
    return status;
  }
  void remove(const void* start) {
    const std::scoped_lock lock(mutex_);
    by_start_.erase(static_cast<const char*>(start));
  }
  /// -1 for the host's memory.
  int card_of(const void* pointer) {
    const std::scoped_lock lock(mutex_);
    auto entry = by_start_.upper_bound(static_cast<const char*>(pointer));
    if (entry-- == by_start_.begin()) return -1;
    return pointer < entry->first + entry->second.first ? entry->second.second : -1;
  }
  std::size_t bytes_on(int card) {
    const std::scoped_lock lock(mutex_);
    std::size_t bytes = 0;
    for (const auto& [start, tag] : by_start_) bytes += tag.second == card ? tag.first : 0;
    return bytes;
  }

  /// cuBLASLt sees one card, so it may give all shown cards the same handle. Each must have asked.
  void add_shared(const void* handle) {
    const std::scoped_lock lock(mutex_);
    shared_.emplace(handle, shown_current);
  }
  bool is_shared_with(const void* handle, int card) {
    const std::scoped_lock lock(mutex_);
    return shared_.contains({handle, card});
  }

 private:
  std::mutex mutex_;
  std::set<std::pair<const void*, int>> shared_;
  std::map<const char*, std::pair<std::size_t, int>> by_start_;
};

Tags& tags() {
  static auto* const all = new Tags;  // CUDA is called while statics end
  return *all;
}

void expect_on(int card, const char* call, std::initializer_list<const void*> used) {
  for (const void* const& one : used) {
    const int owner = tags().card_of(one);
    if (owner < 0 || owner == card) continue;
    std::fprintf(stderr, "%s on card %d is given something of card %d, in place %td of its list\n",
                 call, card, owner, &one - used.begin());
    std::abort();
  }
}

}  // namespace

void sparsp::testing::show_cards(int count, std::size_t last_bytes) {
  shown_cards = count;
  last_card_bytes = last_bytes;
}

// NOLINTBEGIN(readability-identifier-naming,bugprone-macro-parentheses,misc-use-internal-linkage):
// CUDA's names
#define SPARSP_WRAP(name)                                     \
  extern "C" decltype(name) real_##name asm("__real_" #name); \
  extern "C" decltype(name) wrap_##name asm("__wrap_" #name); \
  extern "C" auto wrap_##name

SPARSP_WRAP(cudaGetDeviceCount)(int* count)->cudaError_t {
  const cudaError_t status = real_cudaGetDeviceCount(count);
  *count = shown_cards;
  return status;
}

SPARSP_WRAP(cudaGetDeviceProperties)(cudaDeviceProp* properties, int /*card*/)->cudaError_t {
  return real_cudaGetDeviceProperties(properties, 0);
}

SPARSP_WRAP(cudaDeviceGetAttribute)(int* value, cudaDeviceAttr attribute, int /*card*/)
    ->cudaError_t {
  return real_cudaDeviceGetAttribute(value, attribute, 0);
}

SPARSP_WRAP(cudaSetDevice)(int card)->cudaError_t {
  shown_current = card;
  return real_cudaSetDevice(0);
}

SPARSP_WRAP(cudaGetDevice)(int* card)->cudaError_t {
  *card = shown_current;
  return cudaSuccess;
}

SPARSP_WRAP(cudaMemGetInfo)(std::size_t* free, std::size_t* total)->cudaError_t {
  const cudaError_t status = real_cudaMemGetInfo(free, total);
  if (shown_current == shown_cards - 1)
    *free = last_card_bytes - std::min(last_card_bytes, tags().bytes_on(shown_current));
  return status;
}

SPARSP_WRAP(cudaDeviceEnablePeerAccess)(int /*card*/, unsigned /*flags*/)->cudaError_t {
  return cudaErrorPeerAccessUnsupported;
}

SPARSP_WRAP(cudaMalloc)(void** data, std::size_t bytes)->cudaError_t {
  return tags().add(real_cudaMalloc(data, bytes), data, bytes);
}

SPARSP_WRAP(cudaFree)(void* data)->cudaError_t {
  tags().remove(data);
  return real_cudaFree(data);
}

SPARSP_WRAP(cudaStreamCreateWithPriority)(cudaStream_t* stream, unsigned flags, int priority)
    ->cudaError_t {
  return tags().add(real_cudaStreamCreateWithPriority(stream, flags, priority), stream);
}

SPARSP_WRAP(cudaStreamDestroy)(cudaStream_t stream)->cudaError_t {
  tags().remove(stream);
  return real_cudaStreamDestroy(stream);
}

SPARSP_WRAP(cudaEventCreate)(cudaEvent_t* event)->cudaError_t {
  return tags().add(real_cudaEventCreate(event), event);
}

SPARSP_WRAP(cudaEventCreateWithFlags)(cudaEvent_t* event, unsigned flags)->cudaError_t {
  return tags().add(real_cudaEventCreateWithFlags(event, flags), event);
}

SPARSP_WRAP(cudaEventDestroy)(cudaEvent_t event)->cudaError_t {
  tags().remove(event);
  return real_cudaEventDestroy(event);
}

SPARSP_WRAP(cudaEventRecord)(cudaEvent_t event, cudaStream_t stream)->cudaError_t {
  expect_on(stream != nullptr ? tags().card_of(stream) : shown_current, "cudaEventRecord", {event});
  return real_cudaEventRecord(event, stream);
}

SPARSP_WRAP(cudaEventElapsedTime)(float* milliseconds, cudaEvent_t start, cudaEvent_t end)
    ->cudaError_t {
  expect_on(tags().card_of(start), "cudaEventElapsedTime", {end});
  return real_cudaEventElapsedTime(milliseconds, start, end);
}

SPARSP_WRAP(cudaMemsetAsync)(void* data, int value, std::size_t bytes, cudaStream_t stream)
    ->cudaError_t {
  expect_on(shown_current, "cudaMemsetAsync", {data, stream});
  return real_cudaMemsetAsync(data, value, bytes, stream);
}

SPARSP_WRAP(cudaMemcpyAsync)(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                             cudaStream_t stream)
    ->cudaError_t {
  expect_on(tags().card_of(stream), "cudaMemcpyAsync", {to, from});
  return real_cudaMemcpyAsync(to, from, bytes, kind, stream);
}

SPARSP_WRAP(cudaMemcpyBatchAsync)(void* const* to, const void* const* from,
                                  const std::size_t* bytes, std::size_t count,
                                  cudaMemcpyAttributes* attributes, std::size_t* firsts,
                                  std::size_t kinds, cudaStream_t stream)
    ->cudaError_t {
  for (std::size_t i = 0; i < count; ++i)
    expect_on(shown_current, "cudaMemcpyBatchAsync", {to[i], from[i], stream});
  return real_cudaMemcpyBatchAsync(to, from, bytes, count, attributes, firsts, kinds, stream);
}

// What nvcc makes of <<<>>>.
using Launch = cudaError_t(cudaKernel_t, dim3, dim3, void**, std::size_t, cudaStream_t);
extern "C" Launch real_launch asm("__real___cudaLaunchKernel");
extern "C" Launch wrap_launch asm("__wrap___cudaLaunchKernel");
extern "C" cudaError_t wrap_launch(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                                   std::size_t shared_bytes, cudaStream_t stream) {
  expect_on(shown_current, "a kernel's launch", {stream});
  return real_launch(kernel, grid, block, arguments, shared_bytes, stream);
}

SPARSP_WRAP(cublasLtCreate)(cublasLtHandle_t* handle)->cublasStatus_t {
  const cublasStatus_t status = real_cublasLtCreate(handle);
  tags().add_shared(*handle);
  return status;
}

SPARSP_WRAP(cublasLtMatmul)(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                            const void* alpha, const void* a, cublasLtMatrixLayout_t of_a,
                            const void* b, cublasLtMatrixLayout_t of_b, const void* beta,
                            const void* c, cublasLtMatrixLayout_t of_c, void* d,
                            cublasLtMatrixLayout_t of_d, const cublasLtMatmulAlgo_t* algorithm,
                            void* workspace, std::size_t bytes, cudaStream_t stream)
    ->cublasStatus_t {
  if (!tags().is_shared_with(handle, shown_current)) {
    std::fprintf(stderr, "cublasLtMatmul on card %d is given another card's handle\n",
                 shown_current);
    std::abort();
  }
  expect_on(shown_current, "cublasLtMatmul", {a, b, c, d, workspace, stream});
  return real_cublasLtMatmul(handle, operation, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d,
                             algorithm, workspace, bytes, stream);
}

SPARSP_WRAP(cudnnCreate)(cudnnHandle_t* handle)->cudnnStatus_t {
  return tags().add(real_cudnnCreate(handle), handle);
}

SPARSP_WRAP(cudnnSetStream)(cudnnHandle_t handle, cudaStream_t stream)->cudnnStatus_t {
  expect_on(tags().card_of(handle), "cudnnSetStream", {stream});
  return real_cudnnSetStream(handle, stream);
}

SPARSP_WRAP(cudnnConvolutionBiasActivationForward)(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t of_x, const void* x,
    cudnnFilterDescriptor_t of_w, const void* w, cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, std::size_t bytes, const void* beta,
    cudnnTensorDescriptor_t of_z, const void* z, cudnnTensorDescriptor_t of_bias, const void* bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t of_y, void* y)
    ->cudnnStatus_t {
  expect_on(shown_current, "cuDNN's convolution", {handle, x, w, workspace, z, bias, y});
  return real_cudnnConvolutionBiasActivationForward(handle, alpha, of_x, x, of_w, w, convolution,
                                                    algorithm, workspace, bytes, beta, of_z, z,
                                                    of_bias, bias, activation, of_y, y);
}
// NOLINTEND(readability-identifier-naming,bugprone-macro-parentheses,misc-use-internal-linkage)
