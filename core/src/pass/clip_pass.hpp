#pragma once

#include <functional>

#include "attention/distributed_attention.hpp"
#include "device/tracer.hpp"
#include "models/architecture.hpp"
#include "pass/arrangement.hpp"
#include "transfer/fabric.hpp"

namespace sparsp {

class PassTeam;

/// [rank]: the transformer's weights on that rank's card. Null for ranks of other processes.
using LoadedWeights = std::vector<const TransformerWeights*>;

struct PassOptions {
  Strategy strategy = Strategy::automatic;
  /// Throws to stop. Called from the ranks' threads.
  std::function<void()> check_cancelled = [] {};
  /// If set, the devices are traced. Called on the thread that makes the pass or calls it.
  std::function<void(const Telemetry&)> on_telemetry;
  bool may_search = true;          ///< For better homes and sites, where the masks are known.
  bool may_split_guidance = true;  ///< Off if some steps take only one of the two passes.
  int pieces = 1;                  ///< Outside attention, a rank takes its tokens in this many.
  /// With masks from the data, makes `auto` Ulysses with all of its overlaps: a baseline.
  bool only_splits_heads = false;
  double streaming_seconds = 0;  ///< As in PassShape.
};

/// What stays the same through a video's steps.
struct PassSetup {
  VideoShape shape;
  Pattern pattern;
  Sequence sequence;
  std::vector<Conditioning> prompts;  ///< [pass]
};

struct PassInput {
  int step = 0;
  std::vector<float> timesteps;    ///< As many as the sequence has.
  std::span<const float> latents;  ///< Token by token.
  int passes = 1;                  ///< For that many of the prompts.
  int first_prompt = 0;            ///< Above 0 only if the passes are not split over the ranks.
  /// If set, is told from a rank's thread that the step needs that layer's weights there no more.
  std::function<void(const Device&, int layer)> on_layer_done;
};

/// What all ranks have measured. Report describes the fields.
struct PassTotals {
  ByteMatrix traffic;
  std::uint64_t mask_bytes = 0;
  bool guidance_split = false;
  AttentionTotals attention;
};

/// The groups that a ClipPass would form.
[[nodiscard]] std::vector<RankGroup> arrange_pass(const Topology& topology,
                                                  const Architecture& model, Arithmetic arithmetic,
                                                  const PassSetup& setup,
                                                  const PassOptions& options);

/// Runs a transformer over the ranks, for one video. It owns the loop over the layers, and with it
/// the streaming of weights, tracing and cancelling.
class ClipPass {
 public:
  ClipPass(const Fabric& fabric, const Architecture& model, Arithmetic arithmetic, PassSetup setup,
           PassOptions options);
  ClipPass(const ClipPass&) = delete;
  ClipPass& operator=(const ClipPass&) = delete;
  ~ClipPass();

  /// Comes before the first step. For another expert, drop the weights first; they may then be
  /// freed.
  void use_weights(const LoadedWeights& weights);
  void drop_weights();
  /// As Transport::withhold_tiles().
  void withhold_tiles();

  /// [pass]: the prediction, token by token. They last until the next call.
  std::span<std::vector<float>> predict(const PassInput& input);

  /// Runs a prediction that was not finite again, and returns a sentence on where it goes wrong.
  [[nodiscard]] std::string find_fault(const PassInput& input);

  /// Every process must call this.
  [[nodiscard]] PassTotals totals() const;

 private:
  void forward_events(std::optional<int> finished_step);

  const Fabric& fabric_;

  PassSetup setup_;
  PassOptions options_;
  bool has_begun_ = false;
  TelemetryQueue events_;
  std::vector<std::unique_ptr<PassTeam>> groups_;
  std::vector<std::vector<float>> velocities_;
};

}  // namespace sparsp
