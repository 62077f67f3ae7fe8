#pragma once

#include "stages/encoded_request.hpp"
#include "stages/resident_weights.hpp"

namespace sparsp {

/// What a stage of a run takes.
struct StageNeed {
  std::vector<std::size_t> weights;  ///< [card]: what could stay for the next run.
  std::vector<std::size_t> work;     ///< [card]: the rest, at its peak.
  std::size_t pinned_bytes = 0;
  std::vector<std::size_t> streamed_bytes;  ///< [card]
  std::size_t converted_bytes = 0;          ///< The most of them that no file holds.
  std::size_t read_bytes = 0;               ///< The most of them that a file does, as it has them.
  std::vector<double> flops;                ///< [card], in a stage without attention.
  bool is_blended = false;                  ///< Strips of the picture do not join exactly.
};

/// How the steps are run.
struct StepsWay {
  std::vector<int> cards;
  Streaming streaming;
  int pieces = 1;
  bool may_split_guidance = true;
  double streaming_seconds = 0;  ///< As in PassShape.

  [[nodiscard]] PassOptions applied_to(PassOptions options) const {
    options.pieces = pieces;
    options.may_split_guidance = options.may_split_guidance && may_split_guidance;
    options.streaming_seconds = streaming_seconds;
    return options;
  }
};

/// Runs a stage's own code on meta devices to see what it allocates, so that no formula can drift
/// from that code.
class DryRun {
 public:
  DryRun(const VideoModel& model, Runtime meta)
      : model_(model), runtime_(std::move(meta)), weights_(model, runtime_) {}

  /// On the first card.
  [[nodiscard]] StageNeed encoding(const ResolvedRequest& resolved);
  /// For the request that was encoded last, and the larger of the experts.
  [[nodiscard]] StageNeed denoising(const StepsWay& way);
  [[nodiscard]] std::vector<RankGroup> groups(const StepsWay& way) const;
  [[nodiscard]] StageNeed decoding(const Axes& grid, int rounds, const std::vector<int>& cards);

 private:
  [[nodiscard]] StageNeed measure(const std::function<void()>& stage) const;
  void clear_cards();

  const VideoModel& model_;
  Runtime runtime_;
  ResidentWeights weights_;
  PassSetup setup_;
  PassOptions options_;
  std::unique_ptr<ClipPass> pass_;  ///< Kept while only the shares change.
  StepsWay way_;                    ///< Of `pass_`.
};

}  // namespace sparsp
