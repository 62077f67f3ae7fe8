#pragma once

#include <imgui.h>

#include "ui/viewport/swapchain.hpp"
#include "ui/viewport/textures.hpp"

namespace sparsp::ui {

/// Draws Dear ImGui's lists into a window. Every texture in them is the address of a Picture.
class ImGuiRenderer {
 public:
  ImGuiRenderer(QWindow& window, FrameMailbox& mailbox);
  ImGuiRenderer(const ImGuiRenderer&) = delete;
  ImGuiRenderer& operator=(const ImGuiRenderer&) = delete;
  ~ImGuiRenderer();

  [[nodiscard]] const QString& device_name() const { return device_.name; }
  /// False if the frame had to be left out.
  bool draw(const ImDrawData& frame, const QColor& background);

 private:
  void make_pipeline();
  void write_geometry(const ImDrawData& frame, VkCommandBuffer commands);

  VulkanDevice device_;
  Swapchain swapchain_;
  Textures textures_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipeline> pipeline_;
  HostBuffer geometry_;
};

}  // namespace sparsp::ui
