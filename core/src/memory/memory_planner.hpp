#pragma once

#include "memory/card_limits.hpp"
#include "memory/clip_time.hpp"

namespace sparsp {

/// A memory plan, with what it takes to follow it and to time it.
struct FittedRun {
  MemoryPlan plan;
  StepsWay steps;
  int encoding_card = 0;
  std::vector<int> decoding_cards;  ///< The first also makes previews.
  int preview_rounds = 0;           ///< 0 for no previews.
  /// [card]: room for a second expert while the first runs. Empty if it must wait.
  CardBytes prefetched_bytes;
  bool can_decode_meanwhile = false;  ///< Another such video, during the steps.
  StageNeed encoding, denoising, decoding;
  ClipTime time;
};

/// Picks the fastest way to run that fits, and the cards for each stage. Throws InvalidArgument,
/// with what would fit, if none does.
class MemoryPlanner {
 public:
  /// It uses only `cards`. The last two are as for CardLimits.
  MemoryPlanner(const VideoModel& model, const Runtime& runtime, std::vector<int> cards,
                bool has_run, double share = 1);

  [[nodiscard]] FittedRun fit(const ResolvedRequest& resolved, bool decodes, bool previews);
  [[nodiscard]] FittedRun fit_decoding(const VideoSize& size);

 private:
  /// These leave their most frugal way in `run` if they return false.
  bool choose_encoding(const ResolvedRequest& resolved, FittedRun& run);
  bool choose_steps(const ResolvedRequest& resolved, FittedRun& run);
  bool choose_steps_on(const std::vector<int>& cards, const ResolvedRequest& resolved,
                       FittedRun& run);
  bool choose_streaming(const CardBytes& beside, FittedRun& run);
  bool choose_decoding(const Axes& grid, FittedRun& run);
  StageNeed choose_previews(const Axes& grid, FittedRun& run);
  [[nodiscard]] int least_useful_card(const FittedRun& run, bool fits) const;
  void complete(const VideoSize& size, const StageNeed& previews, FittedRun& run) const;
  void plan_host(const VideoSize& size, const StageNeed& previews, FittedRun& run) const;

  [[nodiscard]] bool could_fit(const Request& request);
  [[nodiscard]] std::string what_would_fit(const ResolvedRequest& resolved);
  [[noreturn]] void refuse(const VideoSize& size, const char* stage, const StageNeed& need,
                           const std::string& advice) const;

  const VideoModel& model_;
  const Runtime& runtime_;
  std::vector<int> cards_;
  DryRun dry_run_;
  CardLimits limits_;
  bool decodes_ = true;
};

}  // namespace sparsp
