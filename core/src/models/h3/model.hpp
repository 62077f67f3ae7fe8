#pragma once

#include "models/video_model.hpp"
#include "text/tokenizer.hpp"

namespace sparsp::h3 {

/// The transformer reads Qwen3-VL's state after this many layers.
constexpr int kEncoderLayers = 50;

struct Parts {
  Component transformer, vae, audio_vae, text_encoder;
  Tokenizer tokenizer;
  Config preprocessing;
  SolverConfig solver;
};

[[nodiscard]] Architecture read_architecture(const Config& index, const Config& transformer,
                                             const Config& vae);
void allow_spare_tensors(VideoModel& model);
[[nodiscard]] std::unique_ptr<VideoModel> assemble(const Parts& parts);
[[nodiscard]] std::unique_ptr<VideoModel> open_folder(const std::filesystem::path& folder,
                                                      const ModelFiles& files);

/// A transformer's file, or the one in a ComfyUI folder that has none of Wan's, with the parts that
/// lie near it. Null if there is no H3.
[[nodiscard]] std::unique_ptr<VideoModel> open_files(const std::filesystem::path& path,
                                                     const ModelFiles& files);

}  // namespace sparsp::h3
