#include "ui/viewport/imgui_renderer.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace sparsp::ui {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): their sizes come from the compiled shaders
constexpr std::uint32_t kVertexShader[] = {
#include "imgui.vert.inc"
};
constexpr std::uint32_t kFragmentShader[] = {
#include "imgui.frag.inc"
};
// NOLINTEND(modernize-avoid-c-arrays)

Owned<VkShaderModule> make_shader(const VulkanDevice& device, std::span<const std::uint32_t> code) {
  return device.make(SPARSP_VULKAN_OBJECT(ShaderModule),
                     VkShaderModuleCreateInfo{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr,
                                              0, code.size_bytes(), code.data()});
}

VkRect2D scissor_of(const ImVec4& clip, VkExtent2D extent) {
  const auto left = static_cast<std::int32_t>(std::max(clip.x, 0.0F));
  const auto top = static_cast<std::int32_t>(std::max(clip.y, 0.0F));
  const auto length = [](float end, std::uint32_t most, std::int32_t begin) {
    return static_cast<std::uint32_t>(
        std::max(std::min(end, static_cast<float>(most)) - static_cast<float>(begin), 0.0F));
  };
  return {{left, top}, {length(clip.z, extent.width, left), length(clip.w, extent.height, top)}};
}

}  // namespace

ImGuiRenderer::ImGuiRenderer(QWindow& window, FrameMailbox& mailbox)
    : device_(*window.vulkanInstance(), &window), swapchain_(device_), textures_(device_, mailbox) {
  VkDescriptorSetLayout set = textures_.layout();
  const VkPushConstantRange screen{VK_SHADER_STAGE_VERTEX_BIT, 0, sizeof(ImVec2)};
  layout_ = device_.make(SPARSP_VULKAN_OBJECT(PipelineLayout),
                         VkPipelineLayoutCreateInfo{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                                    nullptr, 0, 1, &set, 1, &screen});
  make_pipeline();
}

ImGuiRenderer::~ImGuiRenderer() { device_.api->vkDeviceWaitIdle(device_.handle); }

void ImGuiRenderer::make_pipeline() {
  const auto vertex = make_shader(device_, kVertexShader);
  const auto fragment = make_shader(device_, kFragmentShader);
  constexpr auto kStage = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  const std::array<VkPipelineShaderStageCreateInfo, 2> stages{
      {{kStage, nullptr, 0, VK_SHADER_STAGE_VERTEX_BIT, vertex.get(), "main"},
       {kStage, nullptr, 0, VK_SHADER_STAGE_FRAGMENT_BIT, fragment.get(), "main"}}};
  const VkVertexInputBindingDescription binding{0, sizeof(ImDrawVert)};
  const std::array<VkVertexInputAttributeDescription, 3> attributes{
      {{0, 0, VK_FORMAT_R32G32_SFLOAT, offsetof(ImDrawVert, pos)},
       {1, 0, VK_FORMAT_R32G32_SFLOAT, offsetof(ImDrawVert, uv)},
       {2, 0, VK_FORMAT_R8G8B8A8_UNORM, offsetof(ImDrawVert, col)}}};
  const VkPipelineVertexInputStateCreateInfo input{
      VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO,
      nullptr,
      0,
      1,
      &binding,
      attributes.size(),
      attributes.data()};
  const VkPipelineInputAssemblyStateCreateInfo assembly{
      VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO, nullptr, 0,
      VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
  const VkPipelineViewportStateCreateInfo viewport{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO,
      .viewportCount = 1,
      .scissorCount = 1};
  const VkPipelineRasterizationStateCreateInfo raster{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1};
  const VkPipelineMultisampleStateCreateInfo samples{
      VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, nullptr, 0, VK_SAMPLE_COUNT_1_BIT};
  const VkPipelineColorBlendAttachmentState over{VK_TRUE,
                                                 VK_BLEND_FACTOR_SRC_ALPHA,
                                                 VK_BLEND_FACTOR_ONE_MINUS_SRC_ALPHA,
                                                 VK_BLEND_OP_ADD,
                                                 VK_BLEND_FACTOR_ONE,
                                                 VK_BLEND_FACTOR_ONE_MINUS_SRC_ALPHA,
                                                 VK_BLEND_OP_ADD,
                                                 0xF};
  const VkPipelineColorBlendStateCreateInfo blend{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
      .attachmentCount = 1,
      .pAttachments = &over};
  const std::array changing{VK_DYNAMIC_STATE_VIEWPORT, VK_DYNAMIC_STATE_SCISSOR};
  const VkPipelineDynamicStateCreateInfo dynamic{
      VK_STRUCTURE_TYPE_PIPELINE_DYNAMIC_STATE_CREATE_INFO, nullptr, 0, changing.size(),
      changing.data()};
  const VkGraphicsPipelineCreateInfo info{VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
                                          nullptr,
                                          0,
                                          stages.size(),
                                          stages.data(),
                                          &input,
                                          &assembly,
                                          nullptr,
                                          &viewport,
                                          &raster,
                                          &samples,
                                          nullptr,
                                          &blend,
                                          &dynamic,
                                          layout_.get(),
                                          swapchain_.render_pass()};
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(device_.api->vkCreateGraphicsPipelines(device_.handle, VK_NULL_HANDLE, 1, &info, nullptr,
                                               &pipeline),
        "making the pipeline");
  pipeline_ = device_.own(pipeline, &QVulkanDeviceFunctions::vkDestroyPipeline);
}

void ImGuiRenderer::write_geometry(const ImDrawData& frame, VkCommandBuffer commands) {
  const VkDeviceSize vertex_bytes = frame.TotalVtxCount * sizeof(ImDrawVert);
  const std::size_t bytes = vertex_bytes + (frame.TotalIdxCount + 1) * sizeof(ImDrawIdx);
  if (geometry_.size < bytes)
    geometry_ = device_.make_host_buffer(
        2 * bytes, VK_BUFFER_USAGE_VERTEX_BUFFER_BIT | VK_BUFFER_USAGE_INDEX_BUFFER_BIT);
  auto* vertices = reinterpret_cast<ImDrawVert*>(geometry_.data);
  auto* indices = reinterpret_cast<ImDrawIdx*>(geometry_.data + vertex_bytes);
  for (int i = 0; i < frame.CmdListsCount; ++i) {
    vertices = std::ranges::copy(frame.CmdLists[i]->VtxBuffer, vertices).out;
    indices = std::ranges::copy(frame.CmdLists[i]->IdxBuffer, indices).out;
  }
  VkBuffer buffer = geometry_.buffer.get();
  const VkDeviceSize start = 0;
  device_.api->vkCmdBindVertexBuffers(commands, 0, 1, &buffer, &start);
  device_.api->vkCmdBindIndexBuffer(
      commands, buffer, vertex_bytes,
      sizeof(ImDrawIdx) == 2 ? VK_INDEX_TYPE_UINT16 : VK_INDEX_TYPE_UINT32);
}

bool ImGuiRenderer::draw(const ImDrawData& frame, const QColor& background) {
  VkCommandBuffer commands = swapchain_.begin(
      {static_cast<int>(frame.DisplaySize.x), static_cast<int>(frame.DisplaySize.y)});
  if (commands == VK_NULL_HANDLE) return false;
  std::vector<VkDescriptorSet> sets;
  for (int i = 0; i < frame.CmdListsCount; ++i) {
    for (const ImDrawCmd& command : frame.CmdLists[i]->CmdBuffer) {
      sets.push_back(textures_.prepare(*static_cast<const Picture*>(command.TextureId), commands));
    }
  }
  textures_.drop_unused();

  QVulkanDeviceFunctions& api = *device_.api;
  swapchain_.begin_pass(background);
  api.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline_.get());
  const VkViewport viewport{0, 0, frame.DisplaySize.x, frame.DisplaySize.y, 0, 1};
  api.vkCmdSetViewport(commands, 0, 1, &viewport);
  api.vkCmdPushConstants(commands, layout_.get(), VK_SHADER_STAGE_VERTEX_BIT, 0, sizeof(ImVec2),
                         &frame.DisplaySize);
  write_geometry(frame, commands);
  const VkDescriptorSet* set = sets.data();
  for (int i = 0, vertex = 0, index = 0; i < frame.CmdListsCount; ++i) {
    const ImDrawList& list = *frame.CmdLists[i];
    for (const ImDrawCmd& command : list.CmdBuffer) {
      const VkRect2D scissor = scissor_of(command.ClipRect, swapchain_.extent());
      api.vkCmdSetScissor(commands, 0, 1, &scissor);
      api.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, layout_.get(), 0, 1,
                                  set++, 0, nullptr);
      api.vkCmdDrawIndexed(commands, command.ElemCount, 1, index + command.IdxOffset,
                           vertex + static_cast<int>(command.VtxOffset), 0);
    }
    vertex += list.VtxBuffer.Size;
    index += list.IdxBuffer.Size;
  }
  swapchain_.present(textures_.waits());
  return true;
}

}  // namespace sparsp::ui
