#pragma once

#include "models/video_model.hpp"
#include "sampling/noise_schedule.hpp"
#include "sparsity/pattern.hpp"
#include "sparsp/forecast.hpp"

namespace sparsp {

/// What of a request decides how much work it is.
struct VideoSize {
  /// Fills in what the request leaves unset, and rounds its sizes to what the model takes, with a
  /// note.
  VideoSize(CompletedRequest& completed, const Request& defaults, const Architecture& model);

  int width, height, frames, steps;
  double guidance;
  bool is_guided;  ///< A step may take two passes.
  Axes grid{};
};

[[nodiscard]] Workload workload_of(const std::string& name, const TransformerSizes& sizes,
                                   int text_tokens, const VideoSize& size, const Request& request);

/// A request that has been checked against a model, with nothing left open.
struct ResolvedRequest {
  /// Throws InvalidArgument for a request that cannot be run.
  ResolvedRequest(const VideoModel& model, const Request& asked);

  CompletedRequest completed;
  VideoSize size;
  std::array<double, 2> guidances{};  ///< [expert]
  SolverConfig solver;
  VideoShape shape;
  Pattern pattern;
  std::vector<PromptTokens> prompts;  ///< The prompt, and then the negative one if guided.

  Conditions conditions;
  NoiseSchedule schedule;
  int switch_step = 0;  ///< The second expert's first, or else the number of steps.

  [[nodiscard]] int expert_at(int step) const { return step >= switch_step ? 1 : 0; }

 private:
  void settle_sampling(const VideoModel& model);
  void settle_experts(const VideoModel& model, const Request& asked);
  void tokenize(const VideoModel& model);
};

}  // namespace sparsp
