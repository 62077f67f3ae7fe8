#pragma once

#include "models/video_model.hpp"
#include "pipeline/denoiser.hpp"
#include "pipeline/frame_stream.hpp"
#include "pipeline/machinery.hpp"

namespace sparsp {

/// One copy of a model's weights on each card, from one video to the next. Experts take turns.
class ResidentWeights {
 public:
  ResidentWeights(const VideoModel& model, const Machinery& machinery)
      : model_(model), machinery_(machinery), cards_(machinery.devices.wholes().size()) {}

  /// These two load what is missing, on all cards at once. `check_cancelled` throws to stop.
  LoadedWeights transformer(int expert, double streamed_share,
                            const std::function<void()>& check_cancelled);
  std::vector<DecodingDevice> decoders();

  void drop_transformer();
  void drop_decoder();

 private:
  struct OnCard {
    int expert = 0;
    double streamed_share = 0;
    std::unique_ptr<TransformerWeights> transformer;
    std::unique_ptr<DecoderWeights> decoder;
  };

  const VideoModel& model_;
  const Machinery& machinery_;
  std::vector<OnCard> cards_;
};

}  // namespace sparsp
