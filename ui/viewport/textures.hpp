#pragma once

#include <map>

#include "ui/viewport/picture.hpp"
#include "ui/viewport/shared_buffer.hpp"

namespace sparsp::ui {

/// The device's copies of pictures. Call it only while no frame is in flight.
class Textures {
 public:
  Textures(const VulkanDevice& device, FrameMailbox& mailbox);

  [[nodiscard]] VkDescriptorSetLayout layout() const { return layout_.get(); }
  /// Records an upload if the picture has changed, so this goes before the render pass.
  VkDescriptorSet prepare(const Picture& picture, VkCommandBuffer commands);
  /// What the submission of the prepared pictures has to wait for.
  [[nodiscard]] std::vector<SemaphoreWait> waits() const;
  /// Of a prepared picture. It is laid out for shaders to read.
  [[nodiscard]] VkImage image_of(const Picture& picture) const {
    return textures_.at(&picture).image.get();
  }
  /// Frees those that have not been prepared since the last call.
  void drop_unused();

 private:
  struct Texture {
    Owned<VkDeviceMemory> memory;
    Owned<VkImage> image;
    Owned<VkImageView> view;
    Owned<VkDescriptorSet> set;
    HostBuffer staging;
    QSize size;
    qint64 uploaded = 0;
    bool is_used = true;
  };

  [[nodiscard]] Texture make_texture(const Picture& picture) const;
  void fill(const Picture& picture, Texture& texture, VkCommandBuffer commands);

  const VulkanDevice& device_;
  std::optional<SharedBuffer> shared_;
  Owned<VkDescriptorSetLayout> layout_;
  Owned<VkDescriptorPool> pool_;
  std::array<Owned<VkSampler>, 2> samplers_;  ///< Sharp, and smooth.
  std::map<const Picture*, Texture> textures_;
};

}  // namespace sparsp::ui
