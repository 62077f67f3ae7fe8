#pragma once

#include "memory/dry_run.hpp"

namespace sparsp {

/// A clip's predicted seconds, from the cards' nominal speeds and their links.
struct ClipTime {
  double encoding = 0;
  double loading = 0;
  // These three are the steps.
  double computing = 0;
  double waiting_for_links = 0;
  double changing_experts = 0;
  double decoding = 0;

  [[nodiscard]] double steps() const { return computing + waiting_for_links + changing_experts; }
};

[[nodiscard]] double encoding_seconds(const VideoModel& model, const Runtime& runtime,
                                      const StageNeed& need, int card);
[[nodiscard]] double decoding_seconds(const Runtime& runtime, const StageNeed& need);

/// Fills in the loading and the steps. `prefetched_share` of a second expert fits beside the first.
[[nodiscard]] ClipTime time_of_steps(const VideoModel& model, const Runtime& runtime,
                                     const ResolvedRequest& resolved, const StepsWay& way,
                                     const StageNeed& need, std::span<const RankGroup> groups,
                                     double prefetched_share);

/// What a layer's streamed weights take of the busiest link.
[[nodiscard]] double streaming_seconds(const VideoModel& model, const Runtime& runtime,
                                       const StageNeed& need);

}  // namespace sparsp
