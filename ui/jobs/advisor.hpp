#pragma once

#include <QImage>
#include <QStringList>

#include "ui/jobs/job.hpp"

namespace sparsp::ui {

struct HubModel {
  const char* name;
  const char* id;
  int gigabytes;  ///< About.
};

inline constexpr std::array kHubModels{
    HubModel{"Wan2.1 1.3B", "Wan-AI/Wan2.1-T2V-1.3B-Diffusers", 29},
    HubModel{"Wan2.1 14B", "Wan-AI/Wan2.1-T2V-14B-Diffusers", 80},
    HubModel{"Wan2.1 14B, from an image", "Wan-AI/Wan2.1-I2V-14B-480P-Diffusers", 90},
    HubModel{"Wan2.2 5B", "Wan-AI/Wan2.2-TI2V-5B-Diffusers", 34},
    HubModel{"Wan2.2 A14B", "Wan-AI/Wan2.2-T2V-A14B-Diffusers", 126},
    HubModel{"Wan2.2 A14B, from an image", "Wan-AI/Wan2.2-I2V-A14B-Diffusers", 126},
    HubModel{"HunyuanVideo", "hunyuanvideo-community/HunyuanVideo", 42},
    HubModel{"CogVideoX 2b", "zai-org/CogVideoX-2b", 14},
    HubModel{"CogVideoX 5b", "zai-org/CogVideoX-5b", 22}};

struct Advice {
  std::optional<ModelInfo> model;  ///< Unless it cannot be opened, or has yet to be downloaded.
  QSize usual_size;                ///< With this start image.
  QImage thumbnail;
  QStringList notes;
  QString refusal;
  double memory_bytes = 0;
};

/// Checks settings as they are typed. It keeps the latest model and image open, and is for one
/// thread.
class Advisor {
 public:
  explicit Advisor(QString demo_model) : demo_model_(std::move(demo_model)) {}

  [[nodiscard]] Advice check(const RunSettings& settings);

 private:
  void check_into(const RunSettings& settings, Advice& advice);

  QString demo_model_;
  QJsonObject model_settings_;
  std::optional<Model> model_;
  std::filesystem::path image_file_;
  std::shared_ptr<const Image> image_;
  QImage thumbnail_;
};

}  // namespace sparsp::ui
