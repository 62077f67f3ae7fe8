#pragma once

#include <vector>

#include "ui/viewport/vulkan_device.hpp"

namespace sparsp::ui {

/// A window's images, with one frame in flight: once begin() returns, the last frame's buffers and
/// textures are free to change.
class Swapchain {
 public:
  explicit Swapchain(const VulkanDevice& device);
  Swapchain(const Swapchain&) = delete;
  Swapchain& operator=(const Swapchain&) = delete;
  ~Swapchain();

  [[nodiscard]] VkRenderPass render_pass() const { return pass_.get(); }
  [[nodiscard]] VkExtent2D extent() const { return extent_; }

  /// A command buffer that is recording, or null if no image can be had just now.
  [[nodiscard]] VkCommandBuffer begin(QSize pixels);
  void begin_pass(const QColor& background) const;
  void present(std::vector<SemaphoreWait> waits);

 private:
  struct Target {
    Owned<VkImageView> view;
    Owned<VkFramebuffer> framebuffer;
    Owned<VkSemaphore> drawn;
  };

  void rebuild(QSize pixels);

  const VulkanDevice& device_;
  VkSurfaceFormatKHR format_{};
  Owned<VkRenderPass> pass_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  Owned<VkFence> finished_;
  Owned<VkSemaphore> acquired_;
  Owned<VkSwapchainKHR> chain_;
  std::vector<Target> targets_;
  QSize built_for_;
  VkExtent2D extent_{};
  std::uint32_t current_ = 0;
};

}  // namespace sparsp::ui
