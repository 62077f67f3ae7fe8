#pragma once

#include "models/video_model.hpp"
#include "pass/clip_pass.hpp"
#include "runtime/runtime.hpp"
#include "stages/frame_stream.hpp"
#include "stages/next_expert.hpp"

namespace sparsp {

/// How much of a transformer stays on the host.
struct Streaming {
  /// [card]. Nothing for a card that takes no part in the steps.
  std::vector<std::optional<double>> shares;
  bool is_from_disk = false;  ///< Where weights lie that were converted to 8 bits.
};

/// One copy of a model's weights on each card, from one video to the next. Experts take turns.
class ResidentWeights {
 public:
  ResidentWeights(const VideoModel& model, const Runtime& runtime)
      : model_(model),
        runtime_(runtime),
        transformers_(runtime.devices.wholes().size()),
        decoders_(transformers_.size()) {}

  /// These two load what is missing, on all cards at once. `check_cancelled` throws to stop.
  /// The weights are those of the fabric's ranks.
  LoadedWeights transformer(const Fabric& fabric, int expert, const Streaming& streaming,
                            const std::function<void()>& check_cancelled);
  std::vector<DecodingDevice> decoders(const std::vector<int>& cards);

  [[nodiscard]] bool holds(int expert, const Streaming& streaming) const {
    return form_ == form_of(expert, streaming);
  }
  [[nodiscard]] bool holds_decoders(const std::vector<int>& cards) const {
    return std::ranges::all_of(cards, [this](int card) { return decoders_[card] != nullptr; });
  }

  /// Begins to load an expert beside the one that runs, into `spare_bytes[card]` and what is freed.
  void prefetch(const Fabric& fabric, int expert, const Streaming& streaming,
                const std::vector<std::size_t>& spare_bytes);
  /// As PassInput::on_layer_done. The expert that runs is then of no more use.
  void free_layer(const Device& rank, int layer);
  /// Runs `work`, which may use the whole cards, while nothing is prefetched.
  void between_loads(const std::function<void()>& work);
  void stop_prefetching();

  void drop_transformer();
  void drop_decoder();

 private:
  struct Form {
    int expert = 0;
    std::vector<std::optional<double>> streamed_shares;
    bool is_int8 = false;

    bool operator==(const Form&) const = default;
  };

  [[nodiscard]] Form form_of(int expert, const Streaming& streaming) const {
    return {expert, streaming.shares, runtime_.arithmetic.is_int8};
  }
  [[nodiscard]] NextExpert::Load loader_of(int expert, const Streaming& streaming) const;

  const VideoModel& model_;
  const Runtime& runtime_;
  std::optional<Form> form_;  ///< Of the transformers, if they are whole.
  std::vector<std::unique_ptr<TransformerWeights>> transformers_;  ///< [card]
  std::vector<std::unique_ptr<DecoderWeights>> decoders_;
  Form next_form_;
  std::unique_ptr<NextExpert> next_;
};

}  // namespace sparsp
