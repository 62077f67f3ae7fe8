#pragma once

#include "memory/dry_run.hpp"
#include "sparsp/memory_plan.hpp"

namespace sparsp {

/// A memory plan, with what it takes to follow it and to time it.
struct FittedRun {
  MemoryPlan plan;
  Streaming streaming;
  int preview_rounds = 0;  ///< 0 for no previews.
  StageNeed encoding, denoising, decoding;
};

/// Picks the fastest way to run that fits. Throws InvalidArgument, with what would fit, if none
/// does.
class MemoryPlanner {
 public:
  /// With `has_run`, the cards' libraries have taken their memory already.
  MemoryPlanner(const VideoModel& model, const Runtime& runtime, bool has_run);

  [[nodiscard]] FittedRun fit(const ResolvedRequest& resolved, bool decodes, bool previews);
  [[nodiscard]] FittedRun fit_decoding(const VideoSize& size);

 private:
  using Bytes = std::vector<std::size_t>;  ///< [card]

  /// The first card that cannot hold this much, if any.
  [[nodiscard]] std::optional<int> overfull_card(const Bytes& bytes) const;
  [[nodiscard]] bool fits(const Bytes& bytes) const { return !overfull_card(bytes); }
  /// These leave their most frugal way in `run` if they return false.
  bool choose_denoising(const Bytes& beside, FittedRun& run);
  bool choose_decoding(const Axes& grid, FittedRun& run);
  StageNeed choose_previews(const Axes& grid, FittedRun& run);
  void complete(const VideoSize& size, const StageNeed& previews, FittedRun& run) const;

  [[nodiscard]] bool could_fit(const Request& request);
  [[nodiscard]] std::string what_would_fit(const ResolvedRequest& resolved);
  [[noreturn]] void refuse(const VideoSize& size, const char* stage, const StageNeed& need,
                           const std::string& advice) const;

  const VideoModel& model_;
  const Runtime& runtime_;
  DryRun dry_run_;
  MemoryPlan limits_;
  bool decodes_ = true;
};

}  // namespace sparsp
