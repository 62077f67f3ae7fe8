#include "models/nominal_model.hpp"

#include <cmath>

#include "models/families.hpp"

namespace sparsp {
namespace {

class NominalModel final : public VideoModel {
 public:
  explicit NominalModel(const std::string& name)
      : VideoModel(architecture_named(name), {}, WeightSet(), WeightSet()) {
    WeightLoader of_transformer = imagining(experts[0], true);
    architecture.load_transformer(of_transformer, DType::f32, architecture.sizes.layers);
    WeightLoader of_vae = imagining(vae, false);
    architecture.load_decoder(of_vae);
    expert_boundary = expert_boundary_of(name);
    if (expert_boundary > 0) experts.push_back(experts[0]);
    if (!architecture.predicts_flow) solver.sampler = Sampler::ddim;
    finish({});
    const double scale = std::pow(architecture.sizes.text_width / 4096.0, 2);
    info.parts.push_back(
        {"text_encoder", {}, static_cast<std::int64_t>(kEncoderParameters * scale)});
    info.name = name;
    if (architecture.takes_keyframes) info.parts.back().parameters = kQwenParameters;
    if (std::ranges::count(known_size_names(), name) == 0) info.name = name_of_folder(name);
  }

  [[nodiscard]] PromptTokens tokenize(const std::string& /*prompt*/) const override {
    return {.joint_tokens = architecture.joint_text_tokens};
  }

  [[nodiscard]] PromptTokens tokenize_as_comfyui(const std::string& prompt) const override {
    return tokenize(prompt);
  }

  [[nodiscard]] std::vector<Conditioning> encode_text(
      Device& /*device*/, DType /*type*/, std::span<const PromptTokens> prompts,
      const LayerProgress& /*progress*/) const override {
    const std::size_t tokens =
        architecture.joint_text_tokens > 0 ? architecture.joint_text_tokens : kUsualPromptTokens;
    return {prompts.size(),
            Conditioning{std::vector<float>(tokens * architecture.sizes.text_width),
                         std::vector<float>(architecture.pooled_width),
                         std::vector<float>(kImagePatches * architecture.image_width)}};
  }

 private:
  /// Without the embeddings, of which few are read.
  static constexpr double kEncoderParameters = 4.6e9;
  static constexpr std::int64_t kQwenParameters = 24'400'000'000;
  static constexpr int kUsualPromptTokens = 100;
  static constexpr std::size_t kImagePatches = 257;

  static WeightLoader imagining(WeightSet& weights, bool has_fp8) {
    return {weights, [&weights, has_fp8](const std::string& name, const Shape& shape) {
              constexpr std::int64_t kLarge = 1'000'000;
              const bool is_fp8 = has_fp8 && shape.size() == 2 && element_count(shape) >= kLarge;
              const std::size_t bytes = element_count(shape) * (is_fp8 ? 1 : 2);
              weights.add(name, {is_fp8 ? "F8_E4M3" : "BF16", shape, {"", bytes}});
            }};
  }
};

}  // namespace

bool is_nominal(const std::string& model) {
  if (std::ranges::count(known_size_names(), model) > 0) return true;
  const std::filesystem::path folder(model);
  std::error_code error;
  return exists(index_in(folder), error) &&
         std::ranges::all_of(std::filesystem::directory_iterator(folder / "transformer", error),
                             [](const auto& entry) { return entry.path().extension() == ".json"; });
}

std::unique_ptr<VideoModel> open_nominal(const std::string& model) {
  return std::make_unique<NominalModel>(model);
}

}  // namespace sparsp
