#pragma once

#include <map>

#include "models/video_model.hpp"
#include "pipeline/denoiser.hpp"
#include "pipeline/frame_stream.hpp"
#include "pipeline/machinery.hpp"

namespace sparsp {

/// One copy of a model's weights on each card, from one video to the next. Experts take turns.
class ResidentWeights {
 public:
  ResidentWeights(const VideoModel& model, const Machinery& machinery)
      : model_(model), machinery_(machinery) {}

  /// Loads what is missing, on all cards at once. `check_cancelled` throws to stop.
  LoadedWeights load(int expert, const std::function<void()>& check_cancelled);
  /// After a load(), in the process that decodes.
  [[nodiscard]] std::vector<DecodingDevice> decoders() const;

 private:
  struct OnCard {
    int expert = 0;
    std::unique_ptr<TransformerWeights> transformer;
    std::unique_ptr<DecoderWeights> decoder;
  };

  const VideoModel& model_;
  const Machinery& machinery_;
  std::map<int, OnCard> cards_;
};

}  // namespace sparsp
