#include "ui/viewport/swapchain.hpp"

#include <QColor>
#include <algorithm>

namespace sparsp::ui {
namespace {

constexpr std::uint64_t kWaitNanoseconds = 20'000'000;

/// UNORM, because Dear ImGui's colours and the video's are already in sRGB.
VkSurfaceFormatKHR choose_format(const VulkanDevice& device) {
  const auto list = SPARSP_VULKAN_EXTENSION(device, vkGetPhysicalDeviceSurfaceFormatsKHR);
  std::uint32_t count = 0;
  list(device.card, device.surface, &count, nullptr);
  std::vector<VkSurfaceFormatKHR> formats(count);
  list(device.card, device.surface, &count, formats.data());
  for (const VkSurfaceFormatKHR& format : formats) {
    if (format.format == VK_FORMAT_B8G8R8A8_UNORM || format.format == VK_FORMAT_R8G8B8A8_UNORM)
      return format;
  }
  throw std::runtime_error("the display has no 8-bit colour format");
}

Owned<VkSemaphore> make_semaphore(const VulkanDevice& device) {
  return device.make(SPARSP_VULKAN_OBJECT(Semaphore),
                     VkSemaphoreCreateInfo{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO});
}

}  // namespace

Swapchain::Swapchain(const VulkanDevice& device)
    : device_(device), format_(choose_format(device)), acquired_(make_semaphore(device)) {
  const VkAttachmentDescription attachment{0,
                                           format_.format,
                                           VK_SAMPLE_COUNT_1_BIT,
                                           VK_ATTACHMENT_LOAD_OP_CLEAR,
                                           VK_ATTACHMENT_STORE_OP_STORE,
                                           VK_ATTACHMENT_LOAD_OP_DONT_CARE,
                                           VK_ATTACHMENT_STORE_OP_DONT_CARE,
                                           VK_IMAGE_LAYOUT_UNDEFINED,
                                           VK_IMAGE_LAYOUT_PRESENT_SRC_KHR};
  const VkAttachmentReference colour{0, VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL};
  const VkSubpassDescription subpass{.colorAttachmentCount = 1, .pColorAttachments = &colour};
  constexpr auto kOutput = VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT;
  const VkSubpassDependency after_acquiring{
      VK_SUBPASS_EXTERNAL, 0, kOutput, kOutput, 0, VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT};
  pass_ = device.make(SPARSP_VULKAN_OBJECT(RenderPass),
                      VkRenderPassCreateInfo{VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO, nullptr, 0,
                                             1, &attachment, 1, &subpass, 1, &after_acquiring});
  pool_ = device.make(SPARSP_VULKAN_OBJECT(CommandPool),
                      VkCommandPoolCreateInfo{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                              VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                              device.queue_family});
  const VkCommandBufferAllocateInfo one{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                        pool_.get(), VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  check(device.api->vkAllocateCommandBuffers(device.handle, &one, &commands_),
        "making a command buffer");
  finished_ = device.make(SPARSP_VULKAN_OBJECT(Fence),
                          VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO, nullptr,
                                            VK_FENCE_CREATE_SIGNALED_BIT});
}

Swapchain::~Swapchain() { device_.api->vkDeviceWaitIdle(device_.handle); }

void Swapchain::rebuild(QSize pixels) {
  device_.api->vkDeviceWaitIdle(device_.handle);
  targets_.clear();
  chain_.reset();
  VkSurfaceCapabilitiesKHR limits{};
  check(SPARSP_VULKAN_EXTENSION(device_, vkGetPhysicalDeviceSurfaceCapabilitiesKHR)(
            device_.card, device_.surface, &limits),
        "asking about the window");
  extent_ = {std::clamp<std::uint32_t>(pixels.width(), limits.minImageExtent.width,
                                       limits.maxImageExtent.width),
             std::clamp<std::uint32_t>(pixels.height(), limits.minImageExtent.height,
                                       limits.maxImageExtent.height)};
  if (extent_.width == 0 || extent_.height == 0) return;
  const VkSwapchainCreateInfoKHR info{.sType = VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
                                      .surface = device_.surface,
                                      .minImageCount = limits.minImageCount,
                                      .imageFormat = format_.format,
                                      .imageColorSpace = format_.colorSpace,
                                      .imageExtent = extent_,
                                      .imageArrayLayers = 1,
                                      .imageUsage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
                                      .preTransform = limits.currentTransform,
                                      .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
                                      .presentMode = VK_PRESENT_MODE_FIFO_KHR,
                                      .clipped = VK_TRUE};
  VkSwapchainKHR chain = VK_NULL_HANDLE;
  check(SPARSP_VULKAN_EXTENSION(device_, vkCreateSwapchainKHR)(device_.handle, &info, nullptr,
                                                               &chain),
        "making the window's images");
  chain_ = {chain, [this](VkSwapchainKHR owned) {
              SPARSP_VULKAN_EXTENSION(device_, vkDestroySwapchainKHR)(device_.handle, owned,
                                                                      nullptr);
            }};

  const auto list = SPARSP_VULKAN_EXTENSION(device_, vkGetSwapchainImagesKHR);
  std::uint32_t count = 0;
  list(device_.handle, chain, &count, nullptr);
  std::vector<VkImage> images(count);
  list(device_.handle, chain, &count, images.data());
  for (VkImage image : images) {
    Target& target = targets_.emplace_back(
        Target{device_.make_view(image, format_.format), nullptr, make_semaphore(device_)});
    VkImageView view = target.view.get();
    target.framebuffer = device_.make(
        SPARSP_VULKAN_OBJECT(Framebuffer),
        VkFramebufferCreateInfo{VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO, nullptr, 0, pass_.get(),
                                1, &view, extent_.width, extent_.height, 1});
  }
  built_for_ = pixels;
}

VkCommandBuffer Swapchain::begin(QSize pixels) {
  // A card that is busy making video may take a while, and the window must not wait for it.
  VkFence fence = finished_.get();
  VkResult result =
      device_.api->vkWaitForFences(device_.handle, 1, &fence, VK_TRUE, kWaitNanoseconds);
  check(result, "drawing");
  if (result == VK_TIMEOUT) return VK_NULL_HANDLE;
  if (pixels != built_for_ || !chain_) rebuild(pixels);
  if (!chain_) return VK_NULL_HANDLE;
  result = SPARSP_VULKAN_EXTENSION(device_, vkAcquireNextImageKHR)(
      device_.handle, chain_.get(), kWaitNanoseconds, acquired_.get(), VK_NULL_HANDLE, &current_);
  if (result == VK_ERROR_OUT_OF_DATE_KHR) built_for_ = {};
  if (result == VK_ERROR_OUT_OF_DATE_KHR || result == VK_TIMEOUT || result == VK_NOT_READY)
    return VK_NULL_HANDLE;
  check(result, "getting an image");
  const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                      VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  check(device_.api->vkBeginCommandBuffer(commands_, &info), "starting a frame");
  return commands_;
}

void Swapchain::begin_pass(const QColor& background) const {
  const VkClearValue clear{{{background.redF(), background.greenF(), background.blueF(), 1}}};
  const VkRenderPassBeginInfo info{VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO,
                                   nullptr,
                                   pass_.get(),
                                   targets_[current_].framebuffer.get(),
                                   {{}, extent_},
                                   1,
                                   &clear};
  device_.api->vkCmdBeginRenderPass(commands_, &info, VK_SUBPASS_CONTENTS_INLINE);
}

void Swapchain::present(std::vector<SemaphoreWait> waits) {
  device_.api->vkCmdEndRenderPass(commands_);
  check(device_.api->vkEndCommandBuffer(commands_), "ending a frame");
  VkFence fence = finished_.get();
  VkSemaphore drawn = targets_[current_].drawn.get();
  VkSwapchainKHR chain = chain_.get();
  waits.push_back({acquired_.get(), VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT});
  device_.api->vkResetFences(device_.handle, 1, &fence);
  device_.submit(commands_, waits, drawn, fence);
  const VkPresentInfoKHR info{
      VK_STRUCTURE_TYPE_PRESENT_INFO_KHR, nullptr, 1, &drawn, 1, &chain, &current_};
  const VkResult result = SPARSP_VULKAN_EXTENSION(device_, vkQueuePresentKHR)(device_.queue, &info);
  if (result != VK_SUCCESS) built_for_ = {};
  if (result != VK_ERROR_OUT_OF_DATE_KHR) check(result, "showing a frame");
}

}  // namespace sparsp::ui
