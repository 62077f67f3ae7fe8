#include "ui/viewport/shared_buffer.hpp"

#include "platform/descriptors.hpp"

namespace sparsp::ui {

SharedBuffer::SharedBuffer(const VulkanDevice& device, FrameMailbox& mailbox)
    : device_(device), mailbox_(mailbox) {
  constexpr auto kMemory = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;
  constexpr auto kSemaphore = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT;
  const VkExternalMemoryBufferCreateInfo external{
      VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, nullptr, kMemory};
  buffer_ = device.make(
      SPARSP_VULKAN_OBJECT(Buffer),
      VkBufferCreateInfo{VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, &external, 0,
                         2 * FrameMailbox::kSlotBytes, VK_BUFFER_USAGE_TRANSFER_SRC_BIT});
  VkMemoryRequirements needs{};
  device.api->vkGetBufferMemoryRequirements(device.handle, buffer_.get(), &needs);
  const VkMemoryDedicatedAllocateInfo dedicated{
      .sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, .buffer = buffer_.get()};
  const VkExportMemoryAllocateInfo export_memory{VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
                                                 &dedicated, kMemory};
  memory_ = device.allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, &export_memory);
  check(device.api->vkBindBufferMemory(device.handle, buffer_.get(), memory_.get(), 0),
        "binding memory");

  const VkSemaphoreTypeCreateInfo timeline{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                           VK_SEMAPHORE_TYPE_TIMELINE, 0};
  const VkExportSemaphoreCreateInfo export_semaphore{VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO,
                                                     &timeline, kSemaphore};
  semaphore_ = device.make(
      SPARSP_VULKAN_OBJECT(Semaphore),
      VkSemaphoreCreateInfo{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &export_semaphore});

  exported_ = {.device_uuid = device.uuid, .memory_bytes = needs.size};
  const VkMemoryGetFdInfoKHR memory{VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, nullptr,
                                    memory_.get(), kMemory};
  const VkSemaphoreGetFdInfoKHR semaphore{VK_STRUCTURE_TYPE_SEMAPHORE_GET_FD_INFO_KHR, nullptr,
                                          semaphore_.get(), kSemaphore};
  if (SPARSP_VULKAN_EXTENSION(device, vkGetMemoryFdKHR)(
          device.handle, &memory, &exported_.memory_descriptor) == VK_SUCCESS &&
      SPARSP_VULKAN_EXTENSION(device, vkGetSemaphoreFdKHR)(
          device.handle, &semaphore, &exported_.semaphore_descriptor) == VK_SUCCESS)
    mailbox.offer(exported_);
}

SharedBuffer::~SharedBuffer() {
  mailbox_.offer(std::nullopt);
  close_descriptor(exported_.memory_descriptor);
  close_descriptor(exported_.semaphore_descriptor);
}

bool SharedBuffer::take(QSize size) {
  const std::optional<FrameMailbox::Delivery> delivery = mailbox_.take(size);
  taken_ = delivery.value_or(taken_);
  return delivery.has_value();
}

void SharedBuffer::change_owner(VkCommandBuffer commands, std::uint32_t from,
                                std::uint32_t to) const {
  const VkBufferMemoryBarrier barrier{VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                      nullptr,
                                      0,
                                      VK_ACCESS_TRANSFER_READ_BIT,
                                      from,
                                      to,
                                      buffer_.get(),
                                      taken_.offset,
                                      FrameMailbox::kSlotBytes};
  device_.api->vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                                    VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, nullptr, 1, &barrier, 0,
                                    nullptr);
}

void SharedBuffer::copy_to(VkImage image, VkCommandBuffer commands) const {
  change_owner(commands, VK_QUEUE_FAMILY_EXTERNAL, device_.queue_family);
  const VkBufferImageCopy whole = whole_image(taken_.size, taken_.offset);
  device_.api->vkCmdCopyBufferToImage(commands, buffer_.get(), image,
                                      VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL, 1, &whole);
  change_owner(commands, device_.queue_family, VK_QUEUE_FAMILY_EXTERNAL);
}

}  // namespace sparsp::ui
