#pragma once

#include "pipeline/conditions.hpp"
#include "pipeline/resident_weights.hpp"

namespace sparsp {

/// What a stage of a run takes.
struct StageNeed {
  std::vector<std::size_t> weights;  ///< [card]: what could stay for the next run.
  std::vector<std::size_t> work;     ///< [card]: the rest, at its peak.
  std::size_t pinned_bytes = 0;
  std::size_t streamed_bytes = 0;
  double flops = 0;         ///< Of the first card, in a stage without attention.
  bool is_blended = false;  ///< Strips of the picture do not join exactly.
};

/// Runs a stage's own code on stand-ins to see what it allocates, so that no formula can drift from
/// that code.
class Rehearsal {
 public:
  Rehearsal(const VideoModel& model, Machinery stand_ins)
      : model_(model), machinery_(std::move(stand_ins)), weights_(model, machinery_) {}

  [[nodiscard]] StageNeed encoding(const Job& job);
  /// For the job that was encoded last, and the larger of the experts.
  [[nodiscard]] StageNeed denoising(double streamed_share, int pieces);
  [[nodiscard]] StageNeed decoding(const Axes& grid, int rounds);

 private:
  [[nodiscard]] StageNeed measure(const std::function<void()>& stage) const;
  void clear_cards();

  const VideoModel& model_;
  Machinery machinery_;
  ResidentWeights weights_;
  DenoiserInput input_;
  DenoiserOptions options_;
  std::unique_ptr<Denoiser> denoiser_;  ///< Kept while only the share changes.
};

}  // namespace sparsp
