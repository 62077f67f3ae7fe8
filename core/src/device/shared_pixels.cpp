#include "sparsp/shared_pixels.hpp"

#include <cstring>

#include "device/cuda_device.hpp"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/runtime.hpp"
#include "platform/descriptors.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

using kernels::cuda::check;
using kernels::cuda::Owned;

/// CUDA keeps the descriptor of an import that succeeds.
template <typename Owner, typename Description, typename Import>
void import_copy(Owner& owner, Description description, int descriptor, Import import) {
  description.handle.fd = duplicate_descriptor(descriptor);
  typename Owner::pointer imported = nullptr;
  const cudaError_t status = import(&imported, &description);
  if (status != cudaSuccess) close_descriptor(description.handle.fd);
  check(status, "importing from Vulkan");
  owner.reset(imported);
}

class CudaPixels final : public SharedPixels {
 public:
  CudaPixels(const ExportedBuffer& buffer, const Card& card)
      : device_(std::move(open_card(card, 1)[0])),
        bytes_(buffer.memory_bytes),
        written_(device_->make_event()) {
    import_copy(memory_,
                cudaExternalMemoryHandleDesc{.type = cudaExternalMemoryHandleTypeOpaqueFd,
                                             .size = bytes_,
                                             .flags = cudaExternalMemoryDedicated},
                buffer.memory_descriptor, cudaImportExternalMemory);
    import_copy(
        semaphore_,
        cudaExternalSemaphoreHandleDesc{.type = cudaExternalSemaphoreHandleTypeTimelineSemaphoreFd},
        buffer.semaphore_descriptor, cudaImportExternalSemaphore);
    const cudaExternalMemoryBufferDesc whole{.size = bytes_};
    void* mapped = nullptr;
    check(cudaExternalMemoryGetMappedBuffer(&mapped, memory_.get(), &whole),
          "mapping Vulkan's memory");
    mapped_.reset(mapped);
  }

  void write(const Frame& frame, std::size_t offset, std::uint64_t value) override {
    const std::int64_t pixels = std::int64_t{frame.width} * frame.height;
    require(frame.card == device_->info().card && offset % 4 == 0 && offset + 4 * pixels <= bytes_,
            "the frame is not on {}, or does not fit the shared buffer", device_->info().name);
    const KeepCurrentCard keeper;
    device_->make_current();
    // This lane is urgent, so the copy need not wait for the frames that are being decoded.
    auto* stream = static_cast<cudaStream_t>(device_->stream_of(Lane::incoming));
    kernels::cuda::add_alpha(frame.rgb_on_card, pixels,
                             static_cast<std::byte*>(mapped_.get()) + offset, stream);
    cudaExternalSemaphoreSignalParams signal{};
    signal.params.fence.value = value;
    cudaExternalSemaphore_t semaphore = semaphore_.get();
    check(cudaSignalExternalSemaphoresAsync(&semaphore, &signal, 1, stream), "signalling Vulkan");
    device_->record(*written_, Lane::incoming);
  }

  void finish() override { device_->await(*written_); }

 private:
  std::unique_ptr<Device> device_;
  std::size_t bytes_;
  std::unique_ptr<Event> written_;
  Owned<cudaExternalSemaphore_t, cudaDestroyExternalSemaphore> semaphore_;
  Owned<cudaExternalMemory_t, cudaDestroyExternalMemory> memory_;
  Owned<void*, cudaFree> mapped_;
};

}  // namespace

std::unique_ptr<SharedPixels> SharedPixels::open(const ExportedBuffer& buffer, int card) {
  const KeepCurrentCard keeper;
  for (const Card& known : find_cards().usable) {
    cudaDeviceProp properties{};
    if (known.index != card || cudaGetDeviceProperties(&properties, card) != cudaSuccess ||
        std::memcmp(&properties.uuid, buffer.device_uuid.data(), sizeof properties.uuid) != 0)
      continue;
    try {
      return std::make_unique<CudaPixels>(buffer, known);
    } catch (const std::runtime_error&) {
      return nullptr;
    }
  }
  return nullptr;
}

}  // namespace sparsp
