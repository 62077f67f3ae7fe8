#include "device/card_slices.hpp"

#include <fmt/format.h>

#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <span>

#include "kernels/cuda/driver.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

using kernels::cuda::check;

/// Cuts a card into groups of multiprocessors, and joins those into green contexts.
class Cutter {
 public:
  explicit Cutter(int card) {
    is_able_ =
        create_ != nullptr && SPARSP_DRIVER_FUNCTION(cuDeviceGet)(&device_, card) == CUDA_SUCCESS &&
        SPARSP_DRIVER_FUNCTION(cuDeviceGetDevResource)(device_, &whole_, CU_DEV_RESOURCE_TYPE_SM) ==
            CUDA_SUCCESS;
  }

  /// Empty unless there are `count`. The driver rounds `size` up to its own granule.
  [[nodiscard]] std::vector<CUdevResource> split(int count, int size,
                                                 bool keeps_clusters = false) const {
    std::vector<CUdevResource> groups(count);
    unsigned found = count;
    const bool is_cut =
        is_able_ && SPARSP_DRIVER_FUNCTION(cuDevSmResourceSplitByCount)(
                        groups.data(), &found, &whole_, nullptr,
                        keeps_clusters ? 0 : CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING,
                        size) == CUDA_SUCCESS;
    if (!is_cut || found < groups.size()) groups.clear();
    return groups;
  }

  /// A slice of the next groups for each of `counts`. Empty if any step fails.
  [[nodiscard]] std::vector<CardSlice> join(std::span<CUdevResource> groups,
                                            const std::vector<int>& counts) const {
    std::vector<CardSlice> slices;
    for (const int count : counts) {
      CUdevResourceDesc description = nullptr;
      CUgreenCtx context = nullptr;
      if (groups.empty() ||
          SPARSP_DRIVER_FUNCTION(cuDevResourceGenerateDesc)(&description, groups.data(), count) !=
              CUDA_SUCCESS ||
          create_(&context, description, device_, CU_GREEN_CTX_DEFAULT_STREAM) != CUDA_SUCCESS)
        return {};
      slices.push_back({context, count * static_cast<int>(groups[0].sm.smCount)});
      groups = groups.subspan(count);
    }
    return slices;
  }

 private:
  decltype(&cuGreenCtxCreate) create_ = SPARSP_DRIVER_FUNCTION(cuGreenCtxCreate);
  bool is_able_ = false;
  CUdevice device_ = 0;
  CUdevResource whole_{};
};

// Destroying a green context does not free its 1.6 MB on the host, so each cut is made once.
std::vector<CardSlice> cut_once(const std::vector<int>& key,
                                const std::function<std::vector<CardSlice>()>& cut) {
  static std::mutex mutex;
  static std::map<std::vector<int>, std::vector<CardSlice>> cuts;
  const std::scoped_lock lock(mutex);
  return (cuts.contains(key) ? cuts.find(key) : cuts.emplace(key, cut()).first)->second;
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
  if (count == 1) return {{nullptr, multiprocessors}};
  std::vector<CardSlice> slices = cut_once({card, -count}, [&] {
    const Cutter cutter(card);
    std::vector<CUdevResource> groups;
    for (int size = multiprocessors / count; size > 0 && groups.empty(); --size)
      groups = cutter.split(count, size);
    return cutter.join(groups, std::vector(count, 1));
  });
  slices.resize(count, {nullptr, multiprocessors});
  return slices;
}

std::vector<CardSlice> slice_card_unequally(int card, const std::vector<int>& sizes) {
  constexpr int kGranule = 2;
  constexpr int kCluster = 8;
  std::vector key = sizes;
  key.push_back(card);
  std::vector<CardSlice> slices = cut_once(key, [&] {
    const auto cut_into = [&](int granule) {
      std::vector<int> counts = sizes;
      for (int& count : counts) count = ceil_div(count, granule);
      const Cutter cutter(card);
      auto groups =
          cutter.split(std::reduce(counts.begin(), counts.end()), granule, granule == kCluster);
      std::vector<CardSlice> cut = cutter.join(groups, counts);
      for (CardSlice& slice : cut) slice.runs_clusters = granule == kCluster;
      return cut;
    };
    const bool are_whole =
        std::ranges::all_of(sizes, [&](int size) { return size % kCluster == 0; });
    const std::vector<CardSlice> best = are_whole ? cut_into(kCluster) : std::vector<CardSlice>();
    return best.empty() ? cut_into(kGranule) : best;
  });
  require(!slices.empty(), "the driver cannot cut cuda:{} into parts of {} SMs", card,
          fmt::join(sizes, ", "));
  return slices;
}

}  // namespace sparsp
