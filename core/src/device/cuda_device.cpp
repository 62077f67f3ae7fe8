#include "device/cuda_device.hpp"

#include <fmt/core.h>

#include <array>

#include "device/card_slices.hpp"
#include "kernels/cuda/cuda_kernels.hpp"
#include "kernels/cuda/runtime.hpp"

namespace sparsp {
namespace {

using kernels::cuda::check;
using kernels::cuda::Owned;

constexpr int kOldestCapability = 80;
constexpr double kGibibyte = 1 << 30;

class CudaEvent final : public Event {
 public:
  CudaEvent() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
    event_.reset(event);
  }

  void wait() const override { check(cudaEventSynchronize(handle()), "running queued work"); }
  [[nodiscard]] cudaEvent_t handle() const { return event_.get(); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(DeviceInfo info, CardSlice slice) : Device(std::move(info)), slice_(std::move(slice)) {
    for (auto& stream : streams_) stream.reset(slice_.make_stream());
    kernels_ = kernels::cuda::make_kernels(stream(Lane::compute), slice_.multiprocessors);
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override { cudaSetDevice(info().card); }

  void make_current() override { check(cudaSetDevice(info().card), "selecting the card"); }
  kernels::Kernels& kernels() override { return *kernels_; }

  void clear(void* data, std::size_t bytes) override {
    check(cudaMemsetAsync(data, 0, bytes, stream(Lane::compute)), "clearing memory");
  }

  void copy(void* to, const void* from, std::size_t bytes, Lane lane) override {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream(lane)), "copying memory");
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CudaEvent>(); }

  void record(Event& event, Lane lane) override {
    check(cudaEventRecord(dynamic_cast<CudaEvent&>(event).handle(), stream(lane)),
          "recording an event");
  }

  void wait(Lane lane, const Event& event) override {
    check(cudaStreamWaitEvent(stream(lane), dynamic_cast<const CudaEvent&>(event).handle()),
          "waiting for an event");
  }

  void synchronize() override {
    for (auto& stream : streams_) check(cudaStreamSynchronize(stream.get()), "running queued work");
  }

  Buffer allocate_pinned(std::size_t bytes) override {
    void* data = nullptr;
    check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable), "pinning host memory");
    return {data, bytes, cudaFreeHost};
  }

 private:
  Buffer allocate_uncounted(std::size_t bytes) override {
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      throw std::runtime_error(fmt::format(
          "cuda:{} is out of memory: this rank holds {:.1f} GiB and needs {:.1f} GiB more; ask "
          "for a smaller or shorter video, or add a card",
          info().card, static_cast<double>(memory_use().now) / kGibibyte,
          static_cast<double>(bytes) / kGibibyte));
    }
    check(status, "allocating memory");
    return {data, bytes, cudaFree};
  }

  [[nodiscard]] cudaStream_t stream(Lane lane) const {
    return streams_[static_cast<std::size_t>(lane)].get();
  }

  CardSlice slice_;
  std::array<Owned<cudaStream_t, cudaStreamDestroy>, 3> streams_;
  std::unique_ptr<kernels::Kernels> kernels_;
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

}  // namespace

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
    const Card card{index, properties.name, 10 * properties.major + properties.minor,
                    properties.multiProcessorCount, properties.totalGlobalMem};
    if (card.capability >= kOldestCapability) {
      search.usable.push_back(card);
    } else {
      search.obstacle = card.name + " is too old: SparSP needs an RTX 30, an A100 or a later card";
    }
  }
  return search;
}

Devices open_card(const Card& card, int slices) {
  check(cudaSetDevice(card.index), "selecting the card");
  const double link_bytes_per_second = card.capability >= 90 ? 45e9 : 22e9;  // PCIe 5 or 4, x16
  Devices devices;
  for (CardSlice& slice : slice_card(card.index, card.multiprocessors, slices)) {
    const int share = slice.context ? slice.multiprocessors : card.multiprocessors / slices;
    const std::string part = slices == 1     ? ""
                             : slice.context ? fmt::format(", a slice of {} SMs", share)
                                             : ", shared";
    devices.push_back(std::make_unique<CudaDevice>(
        DeviceInfo{fmt::format("cuda:{} ({}{})", card.index, card.name, part), card.index, share,
                   estimate_flops(card, std::max(share, 1)), link_bytes_per_second / slices},
        std::move(slice)));
  }
  return devices;
}

}  // namespace sparsp
