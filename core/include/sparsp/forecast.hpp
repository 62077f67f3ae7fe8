#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "sparsp/hardware.hpp"
#include "sparsp/request.hpp"

// What a run would cost on ranks that need not exist. It takes no device and no weights.

namespace sparsp {

/// A transformer and a video, by their sizes alone.
struct Workload {
  std::string name;
  int heads = 1;
  int head_size = 128;
  int layers = 1;
  int mlp_width = 1;
  int text_tokens = 0;        ///< Those that take part in self-attention.
  std::array<int, 3> grid{};  ///< Video tokens along time, height and width.
  int steps = 1;
  bool is_guided = true;  ///< A step takes two passes.
  std::string sparsity = "auto";
  Precision precision = Precision::automatic;  ///< As on a GPU.
};

/// The names of well-known sizes, such as "wan-14b-720p".
[[nodiscard]] SPARSP_API std::vector<std::string> workload_names();

/// `model` is one of those names, or a Diffusers folder, of which only the configs are read.
/// The request's size, steps, guidance, speed and sparsity apply where they are set.
[[nodiscard]] SPARSP_API Workload describe_workload(const std::string& model,
                                                    const Request& request);

/// Means over a run's steps and layers. Times are predictions, not measurements.
struct Forecast {
  bool guidance_split = false;  ///< The two passes run on two halves of the ranks.
  /// A typical density stood in for masks that only the data can give.
  bool assumes_mask = false;
  double density = 1;
  double volume = 0;  ///< Of one attention call; see PlanCost.
  double bytes_per_step = 0;
  double busiest_link_bytes_per_step = 0;
  double imbalance = 1;
  double attention_seconds_per_step = 0;
  double seconds_per_step = 0;
  Plan plan;  ///< For the sparsest of the run's masks.
};

/// With `step`, the means cover that step alone.
[[nodiscard]] SPARSP_API Forecast forecast(const Workload& workload, const Topology& topology,
                                           Strategy strategy, std::optional<int> step = {});

}  // namespace sparsp
