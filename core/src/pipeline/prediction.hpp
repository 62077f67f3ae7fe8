#pragma once

#include "memory/clip_time.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

/// As a report would give it, if that share of the steps is left.
[[nodiscard]] inline StageSeconds stage_seconds(const ClipTime& time, double share_of_steps = 1) {
  return {time.encoding, time.loading, share_of_steps * time.steps(), time.decoding};
}

}  // namespace sparsp
