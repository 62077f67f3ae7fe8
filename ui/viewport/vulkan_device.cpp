#include "ui/viewport/vulkan_device.hpp"

#include <QVulkanFunctions>
#include <vector>

namespace sparsp::ui {

void check(VkResult result, const char* doing) {
  if (result < 0)
    throw std::runtime_error(std::string("Vulkan failed while ") + doing + ", with code " +
                             std::to_string(result));
}

VulkanDevice::VulkanDevice(QWindow& window)
    : instance(*window.vulkanInstance()), surface(QVulkanInstance::surfaceForWindow(&window)) {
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
    for (std::uint32_t family = 0; family < count && surface != VK_NULL_HANDLE; ++family) {
      if ((families[family].queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0 ||
          !instance.supportsPresent(candidate, family, &window))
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

  const float priority = 1;
  const VkDeviceQueueCreateInfo queues{
      VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, queue_family, 1, &priority};
  const char* extension = VK_KHR_SWAPCHAIN_EXTENSION_NAME;
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queues,
                                .enabledExtensionCount = 1,
                                .ppEnabledExtensionNames = &extension};
  check(functions.vkCreateDevice(card, &info, nullptr, &handle), "opening the device");
  api = instance.deviceFunctions(handle);
  api->vkGetDeviceQueue(handle, queue_family, 0, &queue);
}

VulkanDevice::~VulkanDevice() {
  api->vkDestroyDevice(handle, nullptr);
  instance.resetDeviceFunctions(handle);
}

Owned<VkDeviceMemory> VulkanDevice::allocate(const VkMemoryRequirements& needs,
                                             VkMemoryPropertyFlags properties) const {
  VkPhysicalDeviceMemoryProperties memory{};
  instance.functions()->vkGetPhysicalDeviceMemoryProperties(card, &memory);
  for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((needs.memoryTypeBits >> type & 1U) == 0 ||
        (memory.memoryTypes[type].propertyFlags & properties) != properties)
      continue;
    return make(
        &QVulkanDeviceFunctions::vkAllocateMemory, &QVulkanDeviceFunctions::vkFreeMemory,
        VkMemoryAllocateInfo{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, type});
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

}  // namespace sparsp::ui
