#pragma once

#include "models/video_model.hpp"
#include "text/tokenizer.hpp"

namespace sparsp::wan {

/// A model's parts, wherever they were found.
struct Parts {
  Config index;  ///< As model_index.json.
  SolverConfig solver;
  Component transformer;
  std::optional<WeightSet> second_expert;
  Component vae;
  Component text_encoder;
  Tokenizer tokenizer;
  std::optional<Component> image_encoder;
  Config image_processor = Config::of("{}", "the defaults");
};

[[nodiscard]] Architecture read_architecture(const Config& index, const Config& transformer,
                                             const Config& vae);
/// Tells the model which tensors Wan's files and adapters may hold to no purpose.
void allow_spare_tensors(VideoModel& model);
[[nodiscard]] std::unique_ptr<VideoModel> assemble(Parts parts);
[[nodiscard]] std::unique_ptr<VideoModel> open_folder(const std::filesystem::path& folder,
                                                      const ModelFiles& files);

}  // namespace sparsp::wan
