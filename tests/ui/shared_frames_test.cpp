#include "sparsp/cards.hpp"
#include "sparsp/pipeline.hpp"
#include "tests/ui/validated_vulkan.hpp"
#include "ui/viewport/textures.hpp"

namespace sparsp::ui {
namespace {

/// The viewport's textures, read back instead of drawn.
class TextureReader {
 public:
  TextureReader(const VulkanDevice& device, FrameMailbox& mailbox)
      : device_(device),
        textures_(device, mailbox),
        pool_(
            device.make(SPARSP_VULKAN_OBJECT(CommandPool),
                        VkCommandPoolCreateInfo{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                                VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                                device.queue_family})) {
    const VkCommandBufferAllocateInfo one{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                          pool_.get(), VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    check(device.api->vkAllocateCommandBuffers(device.handle, &one, &commands_), "testing");
  }

  /// `meanwhile` runs after the commands are recorded, and before they are submitted.
  QImage read(const Picture& picture, const std::function<void()>& meanwhile = [] {}) {
    QVulkanDeviceFunctions& api = *device_.api;
    const QSize size = picture.image.size();
    const HostBuffer result =
        device_.make_host_buffer(picture.image.sizeInBytes(), VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    api.vkBeginCommandBuffer(commands_, &begin);
    textures_.prepare(picture, commands_);
    const VkImageMemoryBarrier barrier{VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                       nullptr,
                                       0,
                                       VK_ACCESS_TRANSFER_READ_BIT,
                                       VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL,
                                       VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL,
                                       VK_QUEUE_FAMILY_IGNORED,
                                       VK_QUEUE_FAMILY_IGNORED,
                                       textures_.image_of(picture),
                                       {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
    api.vkCmdPipelineBarrier(commands_, VK_PIPELINE_STAGE_FRAGMENT_SHADER_BIT,
                             VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, nullptr, 0, nullptr, 1,
                             &barrier);
    const VkBufferImageCopy whole = whole_image(size);
    api.vkCmdCopyImageToBuffer(commands_, barrier.image, barrier.newLayout, result.buffer.get(), 1,
                               &whole);
    api.vkEndCommandBuffer(commands_);
    meanwhile();
    device_.submit(commands_, textures_.waits(), VK_NULL_HANDLE, VK_NULL_HANDLE);
    check(api.vkQueueWaitIdle(device_.queue), "testing");
    return QImage(reinterpret_cast<uchar*>(result.data), size.width(), size.height(),
                  QImage::Format_RGBA8888)
        .copy();
  }

 private:
  const VulkanDevice& device_;
  Textures textures_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
};

QImage rgba_of(const Frame& frame) {
  return QImage(frame.rgb.data(), frame.width, frame.height, qsizetype{3} * frame.width,
                QImage::Format_RGB888)
      .convertToFormat(QImage::Format_RGBA8888);
}

class SharedFrames : public WithValidatedVulkan {
 protected:
  /// Returns how many previews and frames there were.
  static int generate(const std::string& device, int width,
                      const std::function<void(const Frame&)>& look) {
    int count = 0;
    const auto on_either = [&](const Frame& frame) {
      look(frame);
      ++count;
    };
    Pipeline(Model(SPARSP_DEMO_MODEL), {device, 2})
        .generate({.prompt = "a red circle moving left",
                   .width = width,
                   .height = 48,
                   .frames = 9,
                   .steps = 2},
                  {.on_frame = on_either, .on_preview = on_either});
    return count;
  }

  FrameMailbox mailbox_;
};

TEST_F(SharedFrames, VulkanReadsThePixelsThatCudaWrote) {
  const VulkanDevice device(vulkan_, nullptr);
  if (!device.can_share || find_cards().usable.size() != 1)
    GTEST_SKIP() << "needs one NVIDIA card for both CUDA and Vulkan";
  TextureReader reader(device, mailbox_);
  Picture picture{.is_shared = true};
  for (const int width : {80, 208}) {
    const auto compare = [&](const Frame& frame) {
      ASSERT_TRUE(mailbox_.post(frame));
      // An upload would give nothing but this.
      picture.image = QImage(frame.width, frame.height, QImage::Format_RGBA8888);
      picture.image.fill(0);
      // Later frames, here the same bytes from the second row on, must leave a taken one alone.
      Frame later = frame;
      later.rgb_on_card =
          static_cast<const std::byte*>(frame.rgb_on_card) + std::size_t{3} * frame.width;
      --later.height;
      const auto post_more = [&] {
        for (int i = 0; i < 3; ++i) EXPECT_TRUE(mailbox_.post(later));
      };
      EXPECT_TRUE(reader.read(picture, post_more) == rgba_of(frame)) << "frame " << frame.index;
    };
    EXPECT_EQ(generate("cuda", width, compare), 2 + 9);
  }
}

TEST_F(SharedFrames, FramesFromTheCpuAreUploaded) {
  const VulkanDevice device(vulkan_, nullptr);
  TextureReader reader(device, mailbox_);
  Picture picture;
  const auto compare = [&](const Frame& frame) {
    EXPECT_FALSE(mailbox_.post(frame));
    picture.image = rgba_of(frame);
    EXPECT_TRUE(reader.read(picture) == picture.image) << "frame " << frame.index;
  };
  EXPECT_EQ(generate("cpu", 80, compare), 2 + 9);
}

}  // namespace
}  // namespace sparsp::ui
