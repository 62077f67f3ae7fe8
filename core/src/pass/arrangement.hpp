#pragma once

#include "attention/tile_memory.hpp"
#include "models/architecture.hpp"
#include "plan/planner.hpp"
#include "sparsity/pattern.hpp"

namespace sparsp {

/// One transformer pass, as far as its cost goes.
struct PassShape {
  AttentionShape attention;
  int layers = 1;
  double flops_per_token = 0;    ///< In one layer, outside self-attention.
  double streaming_seconds = 0;  ///< What a layer's streamed weights take of the busiest link.
};

[[nodiscard]] PassShape pass_shape(const TransformerSizes& sizes, int block_size,
                                   Arithmetic arithmetic);

/// Whether any of the run's masks is made from the queries and keys.
[[nodiscard]] bool depends_on_data(const Pattern& pattern, const VideoShape& shape);

/// Masks that stand for a whole run, with weights that sum to 1. Where the data chooses blocks,
/// a dense mask with a plausible share of its work stands in: some query of a rank may want any
/// key.
[[nodiscard]] std::vector<WeightedMask> typical_masks(const Pattern& pattern,
                                                      const VideoShape& shape, int text_blocks = 0);

/// Ranks that run a pass together.
struct RankGroup {
  int first_rank = 0;
  Topology topology;
  std::vector<int> home;
  Strategy strategy = Strategy::automatic;
  /// Predicted means: of a layer, and of its part that is not waiting for a link.
  double layer_seconds = 0;
  double computing_seconds = 0;
  bool link_has_time = true;  ///< As in Pipelining, under every mask.
};

/// One group of all ranks, or two halves that take a guidance pass each, whichever is predicted to
/// be faster. Only Strategy::automatic considers halves, and it takes another strategy where that
/// is predicted to be faster. Homes are searched only for known masks.
[[nodiscard]] std::vector<RankGroup> arrange_ranks(std::span<const WeightedMask> masks,
                                                   const PassShape& pass, const Topology& topology,
                                                   Strategy strategy, bool is_guided,
                                                   bool masks_are_known);

}  // namespace sparsp
