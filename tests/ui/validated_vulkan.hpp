#pragma once

#include <gtest/gtest.h>

#include <utility>

#include "ui/viewport/vulkan_device.hpp"

namespace sparsp::ui {

/// Fails if Vulkan's validation layer says anything.
class WithValidatedVulkan : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(vulkan_.supportedLayers().contains("VK_LAYER_KHRONOS_validation"));
    vulkan_.setLayers({"VK_LAYER_KHRONOS_validation"});
    vulkan_.installDebugOutputFilter([](VkDebugReportFlagsEXT flags, VkDebugReportObjectTypeEXT,
                                        std::uint64_t, std::size_t, std::int32_t, const char*,
                                        const char* message) {
      if ((flags & (VK_DEBUG_REPORT_ERROR_BIT_EXT | VK_DEBUG_REPORT_WARNING_BIT_EXT |
                    VK_DEBUG_REPORT_PERFORMANCE_WARNING_BIT_EXT)) != 0)
        complaints() << message;
      return true;
    });
    ASSERT_TRUE(create_instance(vulkan_));
  }

  void TearDown() override {
    vulkan_.destroy();
    EXPECT_EQ(std::exchange(complaints(), {}).join('\n').toStdString(), "");
  }

  QVulkanInstance vulkan_;

 private:
  /// Qt's filter takes no context.
  static QStringList& complaints() {
    static QStringList all;
    return all;
  }
};

}  // namespace sparsp::ui
