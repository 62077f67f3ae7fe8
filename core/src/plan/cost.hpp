#pragma once

#include "plan/routing.hpp"

namespace sparsp {

/// Predictions this close are a tie, which goes to the least traffic: that plan suffers least from
/// a link that is slower than we were told.
constexpr double kPredictionTie = 1.03;

/// The chunks to pipeline a layer in; 1 means exchange, compute, exchange. More of them overlap
/// more at both ends, but cut the traffic into more copies, each with a cost of its own.
[[nodiscard]] int chunk_count(const Plan& plan, const Routing& routing, const AttentionShape& shape,
                              const Topology& topology);

/// The pieces in which a rank sends its input under Strategy::gather.
[[nodiscard]] int gather_pieces(const Plan& plan, bool link_has_time);

struct DetailedCost : PlanCost {
  double wire_seconds = 0;  ///< On the busiest link, if nothing had to be computed.
  /// [rank]: its attention, and under Strategy::gather its projections of others' tokens.
  std::vector<double> rank_seconds;
};

/// evaluate_plan(), if only `share` of the mask's entries are computed.
[[nodiscard]] DetailedCost evaluate_in_detail(const Plan& plan, const BlockMask& mask,
                                              const AttentionShape& shape, const Topology& topology,
                                              double share = 1);

/// Throws InvalidArgument unless a plan can be made for these.
void check_problem(const BlockMask& mask, const AttentionShape& shape, const Topology& topology);

[[nodiscard]] Topology topology_among(const Topology& all, const std::vector<int>& ranks);

/// [rank]: its part of the ranks' total speed.
[[nodiscard]] std::vector<double> speed_shares(const Topology& topology);

/// Bytes a second that all ranks receive together.
[[nodiscard]] double total_link_rate(const Topology& topology);

/// The sum of PlanCost::bytes, without the rest of the evaluation.
[[nodiscard]] std::uint64_t total_bytes(const Plan& plan, const Routing& routing,
                                        const AttentionShape& shape);

/// [block]: the entries computed at its site, counting those of split text rows with their keys.
[[nodiscard]] std::vector<int> row_work_of(const BlockMask& mask, int head, int text_blocks);

/// Of one tile of Q, K, V or finished O.
[[nodiscard]] double tile_bytes(const AttentionShape& shape);
/// Of a partial result, which is never rounded to 8 bits. Without its log-sum-exps.
[[nodiscard]] double partial_tile_bytes(const AttentionShape& shape);
/// Of one token of the layer's input, without the scale that it has in 8 bits.
[[nodiscard]] std::size_t input_row_bytes(const AttentionShape& shape);
/// The rank's sustained rate in the shape's format, outside attention and in it.
[[nodiscard]] double flops_of(const RankSpeed& rank, const AttentionShape& shape);
[[nodiscard]] double attention_flops_of(const RankSpeed& rank, const AttentionShape& shape);
/// Of the projections to K and V.
[[nodiscard]] double projection_flops_per_block(const AttentionShape& shape);
[[nodiscard]] double flops_per_entry(const AttentionShape& shape);

}  // namespace sparsp
