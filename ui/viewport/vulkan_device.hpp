#pragma once

#include <QVulkanDeviceFunctions>
#include <QVulkanInstance>
#include <QWindow>
#include <array>
#include <memory>
#include <vector>

namespace sparsp::ui {

/// Throws std::runtime_error for a failure. `doing` completes "Vulkan failed while ...".
void check(VkResult result, const char* doing);

/// Owns a Vulkan object. The device must outlive it.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// A buffer that stays mapped.
struct HostBuffer {
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  std::byte* data = nullptr;
  std::size_t size = 0;
};

struct SemaphoreWait {
  VkSemaphore semaphore = VK_NULL_HANDLE;
  VkPipelineStageFlags stage = 0;
  std::uint64_t value = 0;  ///< Of a timeline semaphore.
};

/// Creates the instance, with Vulkan 1.2 where the loader has it: sharing with CUDA needs that.
bool create_instance(QVulkanInstance& vulkan);

/// Between all of an image and packed pixels at `offset` in a buffer.
[[nodiscard]] VkBufferImageCopy whole_image(QSize size, std::size_t offset = 0);

/// A device of our own that can draw to one window.
class VulkanDevice {
 public:
  /// Throws std::runtime_error if there is none. Without a window, any device that draws will do.
  VulkanDevice(QVulkanInstance& vulkan, QWindow* window);
  VulkanDevice(const VulkanDevice&) = delete;
  VulkanDevice& operator=(const VulkanDevice&) = delete;
  ~VulkanDevice();

  /// `create` and `destroy` are members of QVulkanDeviceFunctions.
  template <typename Handle, typename Info>
  [[nodiscard]] Owned<Handle> make(
      VkResult (QVulkanDeviceFunctions::*create)(VkDevice, const Info*,
                                                 const VkAllocationCallbacks*, Handle*),
      auto destroy, const Info& info) const {
    Handle object = VK_NULL_HANDLE;
    check((api->*create)(handle, &info, nullptr, &object), "making an object");
    return own(object, destroy);
  }

  template <typename Handle>
  Owned<Handle> own(Handle object, auto destroy) const {
    return {object, [this, destroy](Handle owned) { (api->*destroy)(handle, owned, nullptr); }};
  }

  [[nodiscard]] Owned<VkDeviceMemory> allocate(const VkMemoryRequirements& needs,
                                               VkMemoryPropertyFlags properties,
                                               const void* next = nullptr) const;
  [[nodiscard]] HostBuffer make_host_buffer(std::size_t size, VkBufferUsageFlags usage) const;
  [[nodiscard]] Owned<VkImageView> make_view(VkImage image, VkFormat format) const;
  /// `signal` and `fence` may be null.
  void submit(VkCommandBuffer commands, const std::vector<SemaphoreWait>& waits, VkSemaphore signal,
              VkFence fence) const;

  QVulkanInstance& instance;
  VkSurfaceKHR surface = VK_NULL_HANDLE;
  VkPhysicalDevice card = VK_NULL_HANDLE;
  QString name;
  std::uint32_t queue_family = 0;
  VkDevice handle = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  QVulkanDeviceFunctions* api = nullptr;
  bool can_share = false;  ///< It is NVIDIA's, and exports memory and timeline semaphores.
  std::array<std::uint8_t, VK_UUID_SIZE> uuid{};

 private:
  void choose_card(QWindow* window);
  void check_sharing();
};

}  // namespace sparsp::ui

/// Qt wraps only Vulkan's core functions.
#define SPARSP_VULKAN_EXTENSION(device, name) \
  reinterpret_cast<PFN_##name>((device).instance.getInstanceProcAddr(#name))
#define SPARSP_VULKAN_OBJECT(Kind) \
  &QVulkanDeviceFunctions::vkCreate##Kind, &QVulkanDeviceFunctions::vkDestroy##Kind
