#pragma once

#include <functional>

#include "attention/distributed_attention.hpp"
#include "device/tracer.hpp"
#include "models/wan/transformer.hpp"
#include "pipeline/arrangement.hpp"
#include "sparsp/pipeline.hpp"
#include "transfer/fabric.hpp"

namespace sparsp {

/// [rank]: the transformer's weights on that rank's card. Null for ranks of other processes.
using LoadedWeights = std::vector<const wan::TransformerWeights*>;

struct DenoiserOptions {
  Strategy strategy = Strategy::automatic;
  WireFormat wire = WireFormat::exact;
  /// Throws to stop. Called from the ranks' threads.
  std::function<void()> check_cancelled = [] {};
  /// If set, the devices are traced. Called from the thread that makes the denoiser or calls it.
  std::function<void(const Telemetry&)> on_telemetry;
  QkFormat qk = QkFormat::exact;
  bool may_search = true;  ///< For better homes and sites, where the masks are known.
};

/// Runs the transformer over the ranks, for one video.
class Denoiser {
 public:
  /// `prompts` holds the text encoder's states for each pass of a step.
  Denoiser(const Fabric& fabric, const LoadedWeights& weights, const Pattern& pattern,
           const VideoShape& shape, const std::vector<std::vector<float>>& prompts,
           DenoiserOptions options);
  Denoiser(const Denoiser&) = delete;
  Denoiser& operator=(const Denoiser&) = delete;
  ~Denoiser();

  /// [prompt]: the velocity at `latents`, both token by token. They last until the next call.
  std::span<std::vector<float>> predict(int step, float timestep, std::span<const float> latents);

  /// Adds what all ranks have measured so far.
  void describe(Report& report) const;

 private:
  class Group;

  void pass_on_news(std::optional<int> finished_step);

  const Fabric& fabric_;
  DenoiserOptions options_;
  TelemetryQueue news_;
  std::vector<std::unique_ptr<Group>> groups_;
  std::vector<std::vector<float>> velocities_;
};

}  // namespace sparsp
