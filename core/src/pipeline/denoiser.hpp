#pragma once

#include <functional>

#include "attention/distributed_attention.hpp"
#include "models/wan/transformer.hpp"
#include "pipeline/arrangement.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

/// A device, and the transformer's weights on its card.
struct LoadedRank {
  Device* device = nullptr;
  const wan::TransformerWeights* weights = nullptr;
};

struct DenoiserOptions {
  Strategy strategy = Strategy::automatic;
  /// Throws to stop. Called from the ranks' threads.
  std::function<void()> check_cancelled = [] {};
  std::function<void(const Schedule&)> on_schedule;
};

/// Runs the transformer over the ranks, for one video.
class Denoiser {
 public:
  /// `prompts` holds the text encoder's states for each pass of a step.
  Denoiser(std::span<const LoadedRank> ranks, const Pattern& pattern, const VideoShape& shape,
           const std::vector<std::vector<float>>& prompts, DenoiserOptions options);
  Denoiser(const Denoiser&) = delete;
  Denoiser& operator=(const Denoiser&) = delete;
  ~Denoiser();

  /// [prompt]: the velocity at `latents`, both token by token. They last until the next call.
  std::span<std::vector<float>> predict(int step, float timestep, std::span<const float> latents);

  /// Adds what attention has measured so far.
  void describe(Report& report) const;

 private:
  class Group;

  DenoiserOptions options_;
  std::vector<std::unique_ptr<Group>> groups_;
  std::vector<std::vector<float>> velocities_;
  int ranks_;
};

}  // namespace sparsp
