#include "ui/viewport/textures.hpp"

#include <cstring>
#include <utility>

namespace sparsp::ui {
namespace {

constexpr std::uint32_t kMostTextures = 32;
constexpr VkFormat kFormat = VK_FORMAT_R8G8B8A8_UNORM;
constexpr VkDescriptorType kSampled = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;

}  // namespace

Textures::Textures(const VulkanDevice& device, FrameMailbox& mailbox) : device_(device) {
  if (device.can_share) shared_.emplace(device, mailbox);
  const VkDescriptorSetLayoutBinding binding{0, kSampled, 1, VK_SHADER_STAGE_FRAGMENT_BIT};
  layout_ = device.make(
      SPARSP_VULKAN_OBJECT(DescriptorSetLayout),
      VkDescriptorSetLayoutCreateInfo{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr,
                                      0, 1, &binding});
  const VkDescriptorPoolSize size{kSampled, kMostTextures};
  pool_ =
      device.make(SPARSP_VULKAN_OBJECT(DescriptorPool),
                  VkDescriptorPoolCreateInfo{VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr,
                                             VK_DESCRIPTOR_POOL_CREATE_FREE_DESCRIPTOR_SET_BIT,
                                             kMostTextures, 1, &size});
  constexpr auto kClamp = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE;
  for (const VkFilter enlarging : {VK_FILTER_NEAREST, VK_FILTER_LINEAR}) {
    samplers_.at(enlarging) =
        device.make(SPARSP_VULKAN_OBJECT(Sampler),
                    VkSamplerCreateInfo{.sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO,
                                        .magFilter = enlarging,
                                        .minFilter = VK_FILTER_LINEAR,
                                        .addressModeU = kClamp,
                                        .addressModeV = kClamp,
                                        .addressModeW = kClamp,
                                        .maxLod = 0.25F});
  }
}

Textures::Texture Textures::make_texture(const Picture& picture) const {
  Texture texture{.size = picture.image.size()};
  texture.image = device_.make(
      SPARSP_VULKAN_OBJECT(Image),
      VkImageCreateInfo{VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, nullptr, 0, VK_IMAGE_TYPE_2D, kFormat,
                        whole_image(texture.size).imageExtent, 1, 1, VK_SAMPLE_COUNT_1_BIT,
                        VK_IMAGE_TILING_OPTIMAL,
                        VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT |
                            VK_IMAGE_USAGE_TRANSFER_SRC_BIT});
  VkMemoryRequirements needs{};
  device_.api->vkGetImageMemoryRequirements(device_.handle, texture.image.get(), &needs);
  texture.memory = device_.allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  check(
      device_.api->vkBindImageMemory(device_.handle, texture.image.get(), texture.memory.get(), 0),
      "binding memory");
  texture.view = device_.make_view(texture.image.get(), kFormat);

  VkDescriptorSetLayout set_layout = layout();
  const VkDescriptorSetAllocateInfo one{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                        pool_.get(), 1, &set_layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(device_.api->vkAllocateDescriptorSets(device_.handle, &one, &set), "making a texture");
  texture.set = {set, [this](VkDescriptorSet owned) {
                   device_.api->vkFreeDescriptorSets(device_.handle, pool_.get(), 1, &owned);
                 }};
  const VkDescriptorImageInfo image{samplers_[picture.is_smooth ? 1 : 0].get(), texture.view.get(),
                                    VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL};
  const VkWriteDescriptorSet write{
      VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set, 0, 0, 1, kSampled, &image};
  device_.api->vkUpdateDescriptorSets(device_.handle, 1, &write, 0, nullptr);
  return texture;
}

void Textures::fill(const Picture& picture, Texture& texture, VkCommandBuffer commands) {
  VkImageMemoryBarrier barrier{VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                               nullptr,
                               0,
                               VK_ACCESS_TRANSFER_WRITE_BIT,
                               VK_IMAGE_LAYOUT_UNDEFINED,
                               VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL,
                               VK_QUEUE_FAMILY_IGNORED,
                               VK_QUEUE_FAMILY_IGNORED,
                               texture.image.get(),
                               {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
  const auto hold = [&](VkPipelineStageFlags earlier, VkPipelineStageFlags later) {
    device_.api->vkCmdPipelineBarrier(commands, earlier, later, 0, 0, nullptr, 0, nullptr, 1,
                                      &barrier);
  };
  hold(VK_PIPELINE_STAGE_FRAGMENT_SHADER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT);
  if (picture.is_shared && shared_ && shared_->take(texture.size)) {
    shared_->copy_to(texture.image.get(), commands);
  } else {
    const auto bytes = static_cast<std::size_t>(picture.image.sizeInBytes());
    if (texture.staging.size < bytes)
      texture.staging = device_.make_host_buffer(bytes, VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
    std::memcpy(texture.staging.data, picture.image.constBits(), bytes);
    const VkBufferImageCopy whole = whole_image(texture.size);
    device_.api->vkCmdCopyBufferToImage(commands, texture.staging.buffer.get(), texture.image.get(),
                                        barrier.newLayout, 1, &whole);
  }
  barrier.srcAccessMask = std::exchange(barrier.dstAccessMask, VK_ACCESS_SHADER_READ_BIT);
  barrier.oldLayout = std::exchange(barrier.newLayout, VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL);
  hold(VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_FRAGMENT_SHADER_BIT);
}

VkDescriptorSet Textures::prepare(const Picture& picture, VkCommandBuffer commands) {
  Texture& texture = textures_[&picture];
  if (texture.size != picture.image.size()) texture = make_texture(picture);
  if (std::exchange(texture.uploaded, picture.image.cacheKey()) != picture.image.cacheKey())
    fill(picture, texture, commands);
  texture.is_used = true;
  return texture.set.get();
}

std::vector<SemaphoreWait> Textures::waits() const {
  return shared_ ? std::vector{shared_->arrival()} : std::vector<SemaphoreWait>();
}

void Textures::drop_unused() {
  std::erase_if(textures_, [](const auto& entry) { return !entry.second.is_used; });
  for (auto& entry : textures_) entry.second.is_used = false;
}

}  // namespace sparsp::ui
