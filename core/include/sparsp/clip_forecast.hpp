#pragma once

#include "sparsp/forecast.hpp"
#include "sparsp/options.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

/// What Pipeline::predict() would say on cards that need not exist.
struct ClipForecast {
  Workload workload;
  std::optional<Prediction> prediction;  ///< Nothing if the clip cannot be made there...
  std::string obstacle;                  ///< ...and then why.
  std::string bottleneck;                ///< What takes longest, such as "the links".
};

/// Each rank is a card. The model is what Model opens, or what describe_workload() takes.
/// Throws InvalidArgument for a request that cannot be run anywhere.
[[nodiscard]] SPARSP_API ClipForecast forecast_clip(const RunSettings& settings,
                                                    const Topology& cards);
/// Whether that model needs no files but its configs.
[[nodiscard]] SPARSP_API bool is_described_alone(const std::string& model);

}  // namespace sparsp
