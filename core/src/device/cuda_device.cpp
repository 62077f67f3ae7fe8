#include "device/cuda_device.hpp"

#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <mutex>
#include <optional>
#include <thread>

#include "device/card_slices.hpp"
#include "device/card_support.hpp"
#include "device/pci.hpp"
#include "device/profiler_range.hpp"
#include "kernels/cuda/cuda_kernels.hpp"
#include "kernels/cuda/driver.hpp"
#include "kernels/cuda/pacing.hpp"
#include "platform/environment.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

using kernels::cuda::check;
using kernels::cuda::Owned;

/// While a stream is stuck, freeing any CUDA memory would wait for it for ever. So that is put off.
class StuckStreams {
 public:
  void add(cudaStream_t stream) {
    const std::scoped_lock lock(mutex_);
    streams_.push_back(stream);
  }

  /// Returns whether any is still stuck.
  bool free_when_idle(std::function<void()> release = [] {}) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(streams_,
                  [](cudaStream_t one) { return cudaStreamQuery(one) != cudaErrorNotReady; });
    releases_.push_back(std::move(release));
    if (!streams_.empty()) return true;
    for (const auto& one : std::exchange(releases_, {})) one();
    return false;
  }

 private:
  std::mutex mutex_;
  std::vector<cudaStream_t> streams_;
  std::vector<std::function<void()>> releases_;
};

StuckStreams& stuck_streams() {
  static auto* const streams = new StuckStreams;  // a static pipeline may end later
  return *streams;
}

template <auto Free>
void free_unless_stuck(void* data) {
  stuck_streams().free_when_idle([data] { Free(data); });
}

/// For KeepCurrentCard. The context is read only once a card is chosen, which loads the driver.
thread_local int keepers = 0;
thread_local std::optional<CUcontext> callers_context;

cudaError_t select_card(int index) {
  if (keepers > 0 && !callers_context) {
    static const auto get_context = SPARSP_DRIVER_FUNCTION(cuCtxGetCurrent);
    if (CUcontext context = nullptr;
        get_context != nullptr && get_context(&context) == CUDA_SUCCESS)
      callers_context = context;
  }
  return cudaSetDevice(index);
}

/// Batches are reported to hang on Blackwell.
bool batches_copies(const Card& card) {
  const std::string asked = read_variable("SPARSP_COPIES").value_or("");
  require(asked.empty() || asked == "plain", "SPARSP_COPIES is \"{}\"; it takes only plain", asked);
  return asked.empty() && card.capability < kBlackwell;
}

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(Timing timing) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(
              &event, timing == Timing::on ? cudaEventDefault : cudaEventDisableTiming),
          "creating an event");
    event_.reset(event);
  }

  // CUDA's own waits have no deadline.
  [[nodiscard]] bool wait_for(double seconds) const override {
    for (const Stopwatch waited;; std::this_thread::sleep_for(std::chrono::microseconds(10))) {
      const cudaError_t status = cudaEventQuery(handle());
      if (status != cudaErrorNotReady) check(status, "running queued work");
      if (status == cudaSuccess || waited.seconds() >= seconds) return status == cudaSuccess;
    }
  }

  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, dynamic_cast<const CudaEvent&>(earlier).handle(),
                               handle()),
          "timing an event");
    return milliseconds / 1e3;
  }

  [[nodiscard]] cudaEvent_t handle() const { return event_.get(); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

class CudaDevice final : public Device {
 public:
  /// One that `paces` copies on streams of the whole card, where pace() finds a free
  /// multiprocessor.
  CudaDevice(DeviceInfo info, const CardSlice& slice, bool batches, bool paces)
      : Device(std::move(info)), own_(std::make_unique<Resources>()), batches_(batches) {
    for (const Lane lane : kLanes) {
      const bool copies = lane == Lane::outgoing || lane == Lane::incoming;
      // NCCL's kernels should not queue behind all of a GEMM's thread blocks.
      own_->streams[index_of(lane)].reset(
          (paces && copies ? CardSlice() : slice)
              .make_stream(lane == Lane::incoming || (paces && copies)));
    }
    if (paces) {
      own_->links_free_at = kernels::cuda::allocate_workspace(2 * sizeof(unsigned long long));
      check(cudaMemset(own_->links_free_at.get(), 0, 2 * sizeof(unsigned long long)),
            "clearing memory");
    }
    for (const Lane lane : {Lane::compute, Lane::second_compute}) {
      own_->kernels.at(index_of(lane)) =
          kernels::cuda::make_kernels(stream(lane), slice.multiprocessors);
    }
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override {
    const KeepCurrentCard keeper;
    stuck_streams().free_when_idle([own = own_.release(), card = info().card] {
      select_card(card);
      delete own;
    });
  }

  std::size_t free_bytes() override {
    make_current();
    stuck_streams().free_when_idle();
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the card's free memory");
    return free;
  }

  void make_current() override { check(select_card(info().card), "selecting the card"); }

  void clear(void* data, std::size_t bytes) override {
    check(cudaMemsetAsync(data, 0, bytes, stream(Lane::compute)), "clearing memory");
  }

  void copy(void* to, const void* from, std::size_t bytes, Lane lane) override {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream(lane)), "copying memory");
  }

#if CUDART_VERSION >= 13000
  // One call for all saves microseconds a copy, which is most of the time of a small one.
  void copy_all(std::span<const Move> moves, Lane lane) override {
    if (moves.size() < 2 || !batches_) {
      Device::copy_all(moves, lane);
      return;
    }
    std::vector<void*> to;
    std::vector<const void*> from;
    std::vector<std::size_t> bytes;
    for (const Move& move : moves) {
      to.push_back(move.to);
      from.push_back(move.from);
      bytes.push_back(move.bytes);
    }
    cudaMemcpyAttributes attributes{.srcAccessOrder = cudaMemcpySrcAccessOrderStream,
                                    .flags = cudaMemcpyFlagPreferOverlapWithCompute};
    std::size_t first = 0;
    check(cudaMemcpyBatchAsync(to.data(), from.data(), bytes.data(), moves.size(), &attributes,
                               &first, 1, stream(lane)),
          "copying memory");
  }
#endif

  bool open_peer(const Device& other) override {
    if (other.info().card == info().card) return true;
    const cudaError_t status = cudaDeviceEnablePeerAccess(other.info().card, 0);
    cudaGetLastError();
    return status == cudaSuccess || status == cudaErrorPeerAccessAlreadyEnabled;
  }

  void close_peer(const Device& other) override {
    if (other.info().card == info().card) return;
    cudaDeviceDisablePeerAccess(other.info().card);
    cudaGetLastError();
  }

  bool stop_batching_copies() override { return std::exchange(batches_, false); }

  void pace(Lane lane, Lane link, double seconds) override {
    kernels::cuda::take_link_time(static_cast<unsigned long long*>(own_->links_free_at.get()) +
                                      (link == Lane::outgoing ? 1 : 0),
                                  seconds, stream(lane));
  }

  [[nodiscard]] void* stream_of(Lane lane) const override { return stream(lane); }

  void follow_stream(void* other) override {
    hold(stream(Lane::compute), static_cast<cudaStream_t>(other));
  }
  void lead_stream(void* other) override {
    hold(static_cast<cudaStream_t>(other), stream(Lane::compute));
  }

  std::unique_ptr<Event> make_event(Timing timing) override {
    return std::make_unique<CudaEvent>(timing);
  }

  void record(Event& event, Lane lane) override {
    check(cudaEventRecord(dynamic_cast<CudaEvent&>(event).handle(), stream(lane)),
          "recording an event");
  }

  void wait(Lane lane, const Event& event) override {
    check(cudaStreamWaitEvent(stream(lane), dynamic_cast<const CudaEvent&>(event).handle()),
          "waiting for an event");
  }

  void drain() noexcept override {
    constexpr double kGraceSeconds = 10;
    const Stopwatch waited;
    for (const Lane lane : kLanes) {
      while (cudaStreamQuery(stream(lane)) == cudaErrorNotReady) {
        if (waited.seconds() > kGraceSeconds || stuck_streams().free_when_idle()) {
          stuck_streams().add(stream(lane));
          break;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
    cudaGetLastError();
  }

 private:
  struct Resources {
    std::array<Owned<cudaStream_t, cudaStreamDestroy>, kLanes.size()> streams;
    Owned<void*, cudaFree> links_free_at;
    std::array<std::unique_ptr<kernels::Kernels>, 2> kernels;
  };

  static std::size_t index_of(Lane lane) { return static_cast<std::size_t>(lane); }

  static void hold(cudaStream_t later, cudaStream_t earlier) {
    const CudaEvent mark(Timing::off);
    check(cudaEventRecord(mark.handle(), earlier), "recording an event");
    check(cudaStreamWaitEvent(later, mark.handle()), "waiting for an event");
  }

  kernels::Kernels& untraced_kernels(Lane lane) override {
    return *own_->kernels.at(index_of(lane));
  }

  Buffer allocate_pinned_uncounted(std::size_t bytes) override {
    void* data = nullptr;
    const NearbyMemory near_the_card(info().pci_address);
    check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable), "pinning host memory");
    return {data, bytes, free_unless_stuck<cudaFreeHost>};
  }

  Buffer allocate_uncounted(std::size_t bytes) override {
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      refuse_memory(bytes);
    }
    check(status, "allocating memory");
    return {data, bytes, free_unless_stuck<cudaFree>};
  }

  [[nodiscard]] cudaStream_t stream(Lane lane) const { return own_->streams[index_of(lane)].get(); }

  std::unique_ptr<Resources> own_;
  bool batches_;
};

/// From the tensor cores' published rate per clock, of which real kernels reach about two thirds.
double estimate_flops(const Card& card, int multiprocessors) {
  const int generation = card.capability / 10;
  double per_clock = card.name.find("GeForce") == std::string::npos ? 1024 : 512;
  if (card.capability == 80) per_clock = 2048;
  if (generation == 9 || generation == 10) per_clock = 4096;
  const int kilohertz = kernels::cuda::current_device_attribute(cudaDevAttrClockRate);
  return 0.65 * per_clock * multiprocessors * kilohertz * 1e3;
}

/// GeForce cards multiply int8 four times as fast as bf16, and the others twice as fast. Softmax
/// and the kernels between the products keep their pace.
double estimate_int8_speedup(const Card& card) {
  if (card.capability == 90 && !kernels::cuda::uses_wgmma()) return 1.12;
  return card.name.find("GeForce") == std::string::npos ? 1.5 : 3;
}

/// Much of a context is a stack for each thread that the card can hold.
std::size_t estimate_context_bytes(const Card& card) {
  return (200 + std::size_t{5} * card.multiprocessors / 2) << 20U;
}

std::unique_ptr<Device> open_slice(const Card& card, const CardSlice& slice, int slices,
                                   bool paces) {
  const double link_bytes_per_second = card.capability >= 90 ? 45e9 : 22e9;  // PCIe 5 or 4, x16
  const int share =
      slice.context != nullptr ? slice.multiprocessors : card.multiprocessors / slices;
  const std::string part = slice.context != nullptr ? fmt::format(", a slice of {} SMs", share)
                           : slices == 1            ? ""
                                                    : ", shared";
  return std::make_unique<CudaDevice>(
      DeviceInfo{fmt::format("cuda:{} ({}{})", card.index, card.name, part), card.index, share,
                 estimate_flops(card, std::max(share, 1)), link_bytes_per_second / slices,
                 card.pci_address, estimate_int8_speedup(card), estimate_context_bytes(card),
                 card.index,
                 kernels::cuda::current_device_attribute(cudaDevAttrKernelExecTimeout) != 0},
      slice, batches_copies(card), paces);
}

}  // namespace

KeepCurrentCard::KeepCurrentCard() { ++keepers; }

KeepCurrentCard::~KeepCurrentCard() {
  if (--keepers > 0 || !callers_context) return;
  static const auto set_context = SPARSP_DRIVER_FUNCTION(cuCtxSetCurrent);
  set_context(*callers_context);
  callers_context.reset();
}

kernels::LibraryVersions library_versions() { return kernels::cuda::library_versions(); }

ProfilerRange::ProfilerRange(const char* name) { nvtxRangePushA(name); }
ProfilerRange::~ProfilerRange() { nvtxRangePop(); }

CardSearch find_cards() {
  CardSearch search;
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    search.obstacle =
        status == cudaErrorInsufficientDriver
            ? fmt::format("no NVIDIA driver for CUDA {} is loaded", CUDA_VERSION / 1000)
            : cudaGetErrorString(status);
    return search;
  }
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "reading the card's properties");
    const Card card{index,
                    properties.name,
                    10 * properties.major + properties.minor,
                    properties.multiProcessorCount,
                    properties.totalGlobalMem,
                    fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID,
                                properties.pciBusID, properties.pciDeviceID)};
    if (const std::string obstacle = obstacle_to(card, kernels::cuda::library_versions());
        obstacle.empty()) {
      search.usable.push_back(card);
    } else {
      search.obstacle = obstacle;
    }
  }
  return search;
}

void copy_on_stream(void* to, const void* from, std::size_t bytes, int card, void* stream) {
  check(select_card(card), "selecting the tensors' card");
  auto* const own = static_cast<cudaStream_t>(stream);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, own), "copying a tensor");
  check(cudaStreamSynchronize(own), "copying a tensor");
}

Devices open_card(const Card& card, int slices) {
  check(select_card(card.index), "selecting the card");
  Devices devices;
  for (const CardSlice& slice : slice_card(card.index, card.multiprocessors, slices))
    devices.push_back(open_slice(card, slice, slices, false));
  return devices;
}

Devices open_parts_of(const Card& card, const std::vector<int>& multiprocessors, bool convolves) {
  check(select_card(card.index), "selecting the card");
  Devices devices;
  for (const CardSlice& slice : slice_card_unequally(card.index, multiprocessors))
    devices.push_back(open_slice(
        card, convolves && !slice.runs_clusters ? CardSlice{nullptr, card.multiprocessors} : slice,
        count_of(multiprocessors), true));
  return devices;
}

}  // namespace sparsp
