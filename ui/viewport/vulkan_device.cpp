#include "ui/viewport/vulkan_device.hpp"

#include <QVulkanFunctions>
#include <algorithm>

namespace sparsp::ui {
namespace {

constexpr std::array kSharingExtensions{VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
                                        VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME};

}  // namespace

void check(VkResult result, const char* doing) {
  if (result < 0)
    throw std::runtime_error(std::string("Vulkan failed while ") + doing + ", with code " +
                             std::to_string(result));
}

bool create_instance(QVulkanInstance& vulkan) {
  if (const QVersionNumber wanted(1, 2); vulkan.supportedApiVersion() >= wanted)
    vulkan.setApiVersion(wanted);
  return vulkan.create();
}

VkBufferImageCopy whole_image(QSize size, std::size_t offset) {
  return {.bufferOffset = offset,
          .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
          .imageExtent = {static_cast<std::uint32_t>(size.width()),
                          static_cast<std::uint32_t>(size.height()), 1}};
}

void VulkanDevice::choose_card(QWindow* window) {
  QVulkanFunctions& functions = *instance.functions();
  std::uint32_t count = 0;
  functions.vkEnumeratePhysicalDevices(instance.vkInstance(), &count, nullptr);
  std::vector<VkPhysicalDevice> cards(count);
  functions.vkEnumeratePhysicalDevices(instance.vkInstance(), &count, cards.data());
  for (VkPhysicalDevice candidate : cards) {
    VkPhysicalDeviceProperties properties{};
    functions.vkGetPhysicalDeviceProperties(candidate, &properties);
    functions.vkGetPhysicalDeviceQueueFamilyProperties(candidate, &count, nullptr);
    std::vector<VkQueueFamilyProperties> families(count);
    functions.vkGetPhysicalDeviceQueueFamilyProperties(candidate, &count, families.data());
    for (std::uint32_t family = 0; family < count; ++family) {
      if ((families[family].queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0 ||
          (window != nullptr &&
           (surface == VK_NULL_HANDLE || !instance.supportsPresent(candidate, family, window))))
        continue;
      card = candidate;
      queue_family = family;
      name = properties.deviceName;
      break;
    }
    // The loader lists the display's card first; drawing in software is the last resort.
    if (card == candidate && properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU) break;
  }
  if (card == VK_NULL_HANDLE) throw std::runtime_error("no Vulkan device can draw to this display");
}

void VulkanDevice::check_sharing() {
  constexpr std::uint32_t kNvidia = 0x10DE;
  if (instance.apiVersion() < QVersionNumber(1, 2)) return;
  VkPhysicalDeviceProperties plain{};
  instance.functions()->vkGetPhysicalDeviceProperties(card, &plain);
  if (plain.vendorID != kNvidia || plain.apiVersion < VK_API_VERSION_1_2) return;
  std::uint32_t count = 0;
  instance.functions()->vkEnumerateDeviceExtensionProperties(card, nullptr, &count, nullptr);
  std::vector<VkExtensionProperties> offered(count);
  instance.functions()->vkEnumerateDeviceExtensionProperties(card, nullptr, &count, offered.data());
  can_share = std::ranges::all_of(kSharingExtensions, [&](std::string_view wanted) {
    return std::ranges::any_of(offered,
                               [&](const auto& one) { return wanted == one.extensionName; });
  });
  VkPhysicalDeviceIDProperties identity{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &identity};
  instance.functions()->vkGetPhysicalDeviceProperties2(card, &properties);
  std::ranges::copy(identity.deviceUUID, uuid.begin());
}

VulkanDevice::VulkanDevice(QVulkanInstance& vulkan, QWindow* window)
    : instance(vulkan),
      surface(window != nullptr ? QVulkanInstance::surfaceForWindow(window) : VK_NULL_HANDLE) {
  choose_card(window);
  check_sharing();
  const float priority = 1;
  const VkDeviceQueueCreateInfo queues{
      VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, queue_family, 1, &priority};
  std::vector<const char*> extensions;
  if (can_share) extensions.assign(kSharingExtensions.begin(), kSharingExtensions.end());
  if (window != nullptr) extensions.push_back(VK_KHR_SWAPCHAIN_EXTENSION_NAME);
  const VkPhysicalDeviceTimelineSemaphoreFeatures timelines{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, nullptr, VK_TRUE};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = can_share ? &timelines : nullptr,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queues,
      .enabledExtensionCount = static_cast<std::uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data()};
  check(instance.functions()->vkCreateDevice(card, &info, nullptr, &handle), "opening the device");
  api = instance.deviceFunctions(handle);
  api->vkGetDeviceQueue(handle, queue_family, 0, &queue);
}

VulkanDevice::~VulkanDevice() {
  api->vkDestroyDevice(handle, nullptr);
  instance.resetDeviceFunctions(handle);
}

Owned<VkDeviceMemory> VulkanDevice::allocate(const VkMemoryRequirements& needs,
                                             VkMemoryPropertyFlags properties,
                                             const void* next) const {
  VkPhysicalDeviceMemoryProperties memory{};
  instance.functions()->vkGetPhysicalDeviceMemoryProperties(card, &memory);
  for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((needs.memoryTypeBits >> type & 1U) == 0 ||
        (memory.memoryTypes[type].propertyFlags & properties) != properties)
      continue;
    return make(
        &QVulkanDeviceFunctions::vkAllocateMemory, &QVulkanDeviceFunctions::vkFreeMemory,
        VkMemoryAllocateInfo{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, next, needs.size, type});
  }
  throw std::runtime_error("the Vulkan device has no suitable memory");
}

HostBuffer VulkanDevice::make_host_buffer(std::size_t size, VkBufferUsageFlags usage) const {
  HostBuffer result{.buffer = make(SPARSP_VULKAN_OBJECT(Buffer),
                                   VkBufferCreateInfo{VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr,
                                                      0, size, usage}),
                    .size = size};
  VkMemoryRequirements needs{};
  api->vkGetBufferMemoryRequirements(handle, result.buffer.get(), &needs);
  result.memory =
      allocate(needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
  check(api->vkBindBufferMemory(handle, result.buffer.get(), result.memory.get(), 0),
        "binding memory");
  check(api->vkMapMemory(handle, result.memory.get(), 0, size, 0,
                         reinterpret_cast<void**>(&result.data)),
        "mapping memory");
  return result;
}

Owned<VkImageView> VulkanDevice::make_view(VkImage image, VkFormat format) const {
  return make(SPARSP_VULKAN_OBJECT(ImageView),
              VkImageViewCreateInfo{VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                    nullptr,
                                    0,
                                    image,
                                    VK_IMAGE_VIEW_TYPE_2D,
                                    format,
                                    {},
                                    {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}});
}

void VulkanDevice::submit(VkCommandBuffer commands, const std::vector<SemaphoreWait>& waits,
                          VkSemaphore signal, VkFence fence) const {
  std::vector<VkSemaphore> semaphores;
  std::vector<VkPipelineStageFlags> stages;
  std::vector<std::uint64_t> values;
  for (const SemaphoreWait& wait : waits) {
    semaphores.push_back(wait.semaphore);
    stages.push_back(wait.stage);
    values.push_back(wait.value);
  }
  const auto count = static_cast<std::uint32_t>(waits.size());
  const VkTimelineSemaphoreSubmitInfo timelines{VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                nullptr, count, values.data()};
  const VkSubmitInfo info{VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          can_share ? &timelines : nullptr,
                          count,
                          semaphores.data(),
                          stages.data(),
                          1,
                          &commands,
                          signal != VK_NULL_HANDLE ? 1U : 0U,
                          &signal};
  check(api->vkQueueSubmit(queue, 1, &info, fence), "submitting a frame");
}

}  // namespace sparsp::ui
