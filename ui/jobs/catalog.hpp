#pragma once

#include <QStringList>
#include <vector>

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

/// Where the user keeps weights.
struct Shelves {
  QString comfyui;
  QStringList models;  ///< Others that have worked.
};

/// A model or a LoRA to choose.
struct Offer {
  QString path;  ///< Or a hub id. Empty for the demo model.
  QString name;
  QString about;
  bool is_lacking = false;  ///< `about` then says what.
};

/// A folder goes with its parent, since many are just called "model".
[[nodiscard]] QString name_of_model(const QString& path);

// These open every file.
[[nodiscard]] std::vector<Offer> list_models(const Shelves& shelves);
/// Those near `model` too.
[[nodiscard]] std::vector<Offer> list_loras(const Shelves& shelves, const QString& model);

}  // namespace sparsp::ui
