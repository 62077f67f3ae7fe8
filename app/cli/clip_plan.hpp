#pragma once

#include "console.hpp"
#include "sparsp/clip_forecast.hpp"

// The part of `plan` that answers for a whole clip.

namespace sparsp::cli {

/// Forecasts again without each card, for its gain.
[[nodiscard]] Document describe_clip(const ClipForecast& clip, const RunSettings& settings,
                                     const Topology& cards);
void print_clip(const Document& clip);

}  // namespace sparsp::cli
