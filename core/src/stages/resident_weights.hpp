#pragma once

#include "models/video_model.hpp"
#include "pass/transformer_pass.hpp"
#include "runtime/runtime.hpp"
#include "stages/frame_stream.hpp"

namespace sparsp {

/// How much of a transformer stays on the host.
struct Streaming {
  double share = 0;
  bool is_from_disk = false;  ///< Where weights lie that were converted to 8 bits.
};

/// One copy of a model's weights on each card, from one video to the next. Experts take turns.
class ResidentWeights {
 public:
  ResidentWeights(const VideoModel& model, const Runtime& runtime)
      : model_(model), runtime_(runtime), cards_(runtime.devices.wholes().size()) {}

  /// These two load what is missing, on all cards at once. `check_cancelled` throws to stop.
  LoadedWeights transformer(int expert, Streaming streaming,
                            const std::function<void()>& check_cancelled);
  std::vector<DecodingDevice> decoders();

  void drop_transformer();
  void drop_decoder();

 private:
  struct Form {
    int expert = 0;
    double streamed_share = 0;
    bool is_int8 = false;

    bool operator==(const Form&) const = default;
  };

  struct OnCard {
    std::unique_ptr<TransformerWeights> transformer;
    std::unique_ptr<DecoderWeights> decoder;
  };

  const VideoModel& model_;
  const Runtime& runtime_;
  Form form_;  ///< Of the transformer, on every card.
  std::vector<OnCard> cards_;
};

}  // namespace sparsp
