#pragma once

#include <functional>

#include "attention/distributed_attention.hpp"
#include "device/tracer.hpp"
#include "models/architecture.hpp"
#include "pass/arrangement.hpp"
#include "sparsp/pipeline.hpp"
#include "transfer/fabric.hpp"

namespace sparsp {

class PassTeam;

/// [rank]: the transformer's weights on that rank's card. Null for ranks of other processes.
using LoadedWeights = std::vector<const TransformerWeights*>;

struct PassOptions {
  Strategy strategy = Strategy::automatic;
  WireFormat wire = WireFormat::exact;
  /// Throws to stop. Called from the ranks' threads.
  std::function<void()> check_cancelled = [] {};
  /// If set, the devices are traced. Called from the thread that makes the transformer or calls it.
  std::function<void(const Telemetry&)> on_telemetry;
  QkFormat qk = QkFormat::exact;
  bool may_search = true;          ///< For better homes and sites, where the masks are known.
  bool may_split_guidance = true;  ///< Off if some steps take only one of the two passes.
  int pieces = 1;                  ///< Outside attention, a rank takes its tokens in this many.
};

/// What the transformer is asked, at every step.
struct PassSetup {
  VideoShape shape;
  Pattern pattern;
  std::vector<Conditioning> prompts;  ///< [pass]
  int joint_text_tokens = 0;
  bool first_frame_is_clean = false;
};

/// Runs the transformer over the ranks, for one video.
class TransformerPass {
 public:
  TransformerPass(const Fabric& fabric, const Architecture& model, DType type, PassSetup input,
                  PassOptions options);
  TransformerPass(const TransformerPass&) = delete;
  TransformerPass& operator=(const TransformerPass&) = delete;
  ~TransformerPass();

  /// Comes before the first step. For another expert, drop the weights first; they may then be
  /// freed.
  void use_weights(const LoadedWeights& weights);
  void drop_weights();

  /// [pass]: the velocity at `latents`, both token by token, for the first `passes`. They last
  /// until the next call.
  std::span<std::vector<float>> predict(int step, float timestep, std::span<const float> latents,
                                        int passes);

  /// Runs a prediction that was not finite again, and returns a sentence on where it goes wrong.
  [[nodiscard]] std::string find_fault(int step, float timestep, std::span<const float> latents,
                                       int passes);

  /// Adds what all ranks have measured so far.
  void describe(Report& report) const;

 private:
  void forward_events(std::optional<int> finished_step);

  const Fabric& fabric_;
  const Architecture& model_;
  PassSetup input_;
  PassOptions options_;
  bool has_begun_ = false;
  TelemetryQueue events_;
  std::vector<std::unique_ptr<PassTeam>> groups_;
  std::vector<std::vector<float>> velocities_;
};

}  // namespace sparsp
