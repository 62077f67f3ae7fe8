#pragma once

#include "stages/encoded_request.hpp"
#include "stages/resident_weights.hpp"

namespace sparsp {

/// What a stage of a run takes.
struct StageNeed {
  std::vector<std::size_t> weights;  ///< [card]: what could stay for the next run.
  std::vector<std::size_t> work;     ///< [card]: the rest, at its peak.
  std::size_t pinned_bytes = 0;
  std::size_t streamed_bytes = 0;
  std::size_t converted_bytes = 0;  ///< Those of them that no file holds.
  double flops = 0;                 ///< Of the first card, in a stage without attention.
  bool is_blended = false;          ///< Strips of the picture do not join exactly.
};

/// Runs a stage's own code on meta devices to see what it allocates, so that no formula can drift
/// from that code.
class DryRun {
 public:
  DryRun(const VideoModel& model, Runtime meta)
      : model_(model), runtime_(std::move(meta)), weights_(model, runtime_) {}

  [[nodiscard]] StageNeed encoding(const ResolvedRequest& resolved);
  /// For the request that was encoded last, and the larger of the experts.
  [[nodiscard]] StageNeed denoising(double streamed_share, int pieces);
  [[nodiscard]] StageNeed decoding(const Axes& grid, int rounds);

 private:
  [[nodiscard]] StageNeed measure(const std::function<void()>& stage) const;
  void clear_cards();

  const VideoModel& model_;
  Runtime runtime_;
  ResidentWeights weights_;
  PassSetup setup_;
  PassOptions options_;
  std::unique_ptr<TransformerPass> pass_;  ///< Kept while only the share changes.
};

}  // namespace sparsp
