#pragma once

#include "memory/memory_planner.hpp"
#include "pipeline/model_state.hpp"
#include "pipeline/run_state.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

/// Takes one video through its stages as its memory plan says, and tells the caller of it.
class Generation {
 public:
  /// All of these must outlast it. After kernels::NoRoom, a stage may run again under a new
  /// `fitted`.
  Generation(const OpenModel& model, const Runtime& runtime, ResidentWeights& weights,
             const FittedRun& fitted, const Callbacks& callbacks);

  /// Before the first step, this also mixes a source video into the noise.
  void encode(const ResolvedRequest& resolved, KeptEncodings& kept, RunState& state);
  /// Does the steps before `end`. Whatever stops it, the checkpoint gets those that were done.
  void denoise(const ResolvedRequest& resolved, RunState& state, int end);
  /// A failure is only a warning where a video is still to come.
  void save_latents(const RunState& state);
  void decode(const Latents& latents, int frames);

  void warn(const std::string& warning);

  [[nodiscard]] const Report& report() const { return report_; }

 private:
  [[nodiscard]] const Fabric& fabric() const { return runtime_.fabric_among(fitted_.steps.cards); }
  void check_cancelled() const;
  void progress(Stage stage, int done, int total) const;
  [[nodiscard]] LoadedWeights load(int expert);
  void take_steps(const ResolvedRequest& resolved, EncodedRequest& encoded, RunState& state,
                  int end);
  void take_step(const ResolvedRequest& resolved, ClipPass& transformer, EncodedConditions& given,
                 RunState& state);
  [[nodiscard]] bool skips_step(const ResolvedRequest& resolved, const RunState& state) const;
  /// The model's velocity, after guidance.
  [[nodiscard]] std::vector<float> predict(const ResolvedRequest& resolved, ClipPass& transformer,
                                           EncodedConditions& given, RunState& state);
  void add_to_report(const PassTotals& totals);
  void preview(const Latents& first_frame, int step);
  /// A checkpoint that cannot be written is no reason to stop.
  void save(const ResolvedRequest& resolved, const RunState& state);

  const VideoModel& model_;
  const FileWatch& files_;
  const Runtime& runtime_;
  ResidentWeights& weights_;
  const FittedRun& fitted_;
  const Callbacks& callbacks_;
  std::optional<EncodedRequest> encoded_;
  Report report_;
  AttentionTotals attention_;
  Stopwatch since_saving_;
  int saved_steps_ = 0;
  int frames_done_ = 0;
  bool has_failed_to_save_ = false;
};

}  // namespace sparsp
