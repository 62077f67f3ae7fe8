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

/// Runs the transformer over the ranks, for one video.
class Denoiser {
 public:
  /// `prompts` holds the text encoder's states for each pass of a step.
  /// `check_cancelled` throws to stop, and is called from the ranks' threads.
  Denoiser(std::span<const LoadedRank> ranks, const Pattern& pattern, const VideoShape& shape,
           Strategy strategy, const std::vector<std::vector<float>>& prompts,
           std::function<void()> check_cancelled);
  Denoiser(const Denoiser&) = delete;
  Denoiser& operator=(const Denoiser&) = delete;
  ~Denoiser();

  /// [prompt]: the velocity at `latents`, both token by token. They last until the next call.
  std::span<std::vector<float>> predict(int step, float timestep, std::span<const float> latents);

  /// Adds what attention has measured so far.
  void describe(Report& report) const;

 private:
  class Group;

  std::function<void()> check_cancelled_;
  std::vector<std::unique_ptr<Group>> groups_;
  std::vector<std::vector<float>> velocities_;
  int ranks_;
};

}  // namespace sparsp
