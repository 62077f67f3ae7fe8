#include "device/card_slices.hpp"

#include <map>
#include <mutex>

#include "kernels/cuda/driver.hpp"

namespace sparsp {
namespace {

using kernels::cuda::check;

/// Empty if any step fails.
std::vector<CardSlice> make_green_contexts(int card, int multiprocessors, int count) {
  const auto get_device = SPARSP_DRIVER_FUNCTION(cuDeviceGet);
  const auto get_resource = SPARSP_DRIVER_FUNCTION(cuDeviceGetDevResource);
  const auto split = SPARSP_DRIVER_FUNCTION(cuDevSmResourceSplitByCount);
  const auto describe = SPARSP_DRIVER_FUNCTION(cuDevResourceGenerateDesc);
  const auto create = SPARSP_DRIVER_FUNCTION(cuGreenCtxCreate);
  CUdevice device = 0;
  CUdevResource whole{};
  if (create == nullptr || get_device(&device, card) != CUDA_SUCCESS ||
      get_resource(device, &whole, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS) {
    return {};
  }

  // The driver rounds a slice up to its own granule, and may then find too few of them.
  std::vector<CUdevResource> parts(count);
  unsigned found = 0;
  for (int size = multiprocessors / count; size > 0 && found < parts.size(); --size) {
    found = count;
    if (split(parts.data(), &found, &whole, nullptr,
              CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, size) != CUDA_SUCCESS) {
      found = 0;
    }
  }
  if (found < parts.size()) return {};

  std::vector<CardSlice> slices;
  for (CUdevResource& part : parts) {
    CUdevResourceDesc description = nullptr;
    CUgreenCtx context = nullptr;
    if (describe(&description, &part, 1) != CUDA_SUCCESS ||
        create(&context, description, device, CU_GREEN_CTX_DEFAULT_STREAM) != CUDA_SUCCESS) {
      return {};
    }
    slices.push_back({context, static_cast<int>(part.sm.smCount)});
  }
  return slices;
}

}  // namespace

cudaStream_t CardSlice::make_stream(bool is_urgent) const {
  const int priority = is_urgent ? -1 : 0;
  cudaStream_t stream = nullptr;
  if (context == nullptr) {
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority),
          "creating a stream");
  } else if (SPARSP_DRIVER_FUNCTION(cuGreenCtxStreamCreate)(
                 &stream, context, CU_STREAM_NON_BLOCKING, priority) != CUDA_SUCCESS) {
    throw std::runtime_error("CUDA failed while creating a stream on a slice of the card");
  }
  return stream;
}

std::vector<CardSlice> slice_card(int card, int multiprocessors, int count) {
  // Destroying a green context does not free its 1.6 MB on the host, so each cut is made once.
  static std::mutex mutex;
  static std::map<std::pair<int, int>, std::vector<CardSlice>> cuts;
  const std::scoped_lock lock(mutex);
  std::vector<CardSlice>& slices = cuts[{card, count}];
  if (slices.empty() && count > 1) slices = make_green_contexts(card, multiprocessors, count);
  slices.resize(count, {nullptr, multiprocessors});
  return slices;
}

}  // namespace sparsp
