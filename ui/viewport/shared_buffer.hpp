#pragma once

#include "ui/jobs/frame_mailbox.hpp"
#include "ui/viewport/vulkan_device.hpp"

namespace sparsp::ui {

/// The Vulkan end of a mailbox: memory and a timeline semaphore that CUDA imports.
class SharedBuffer {
 public:
  /// The device must be able to share.
  SharedBuffer(const VulkanDevice& device, FrameMailbox& mailbox);
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;
  ~SharedBuffer();

  /// Takes the latest frame for the commands that are being recorded, if it has that size.
  /// No earlier commands may be in flight.
  [[nodiscard]] bool take(QSize size);
  /// Records a copy of that frame into an image that is laid out for transfers.
  void copy_to(VkImage image, VkCommandBuffer commands) const;
  /// What the submission of those commands has to wait for.
  [[nodiscard]] SemaphoreWait arrival() const {
    return {semaphore_.get(), VK_PIPELINE_STAGE_TRANSFER_BIT, taken_.signal};
  }

 private:
  void change_owner(VkCommandBuffer commands, std::uint32_t from, std::uint32_t to) const;

  const VulkanDevice& device_;
  FrameMailbox& mailbox_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  Owned<VkSemaphore> semaphore_;
  ExportedBuffer exported_;
  FrameMailbox::Delivery taken_;
};

}  // namespace sparsp::ui
