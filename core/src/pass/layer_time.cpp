#include "pass/layer_time.hpp"

#include "support/numbers.hpp"

namespace sparsp {
namespace {

/// What the ranks trade to make a guarded mask, on the slowest link. It travels beside their work.
double mask_data_seconds(const PassShape& pass, const Topology& topology, int blocks) {
  constexpr double kSumsForASample = 10;  // under each budget, with the mask's bits and the like
  const AttentionShape& shape = pass.attention;
  const int ranks = count_of(topology.ranks);
  const double slowest =
      std::ranges::min(topology.ranks, {}, &RankSpeed::link_bytes_per_second).link_bytes_per_second;
  const double row_seconds =
      1.0 * shape.heads * shape.head_size * shape.element_bytes * (ranks - 1) / ranks / slowest;
  return row_seconds * (3 * blocks + ranks * shape.head_size + kSumsForASample * shape.block_size);
}

/// What shows of a routed layer's transfers. The lead's inputs hide behind half of the work outside
/// attention, the other inputs, streamed weights and the lead's results behind attention, and the
/// last results behind the other half. Results are a quarter of the traffic.
double exposed_seconds(double local, double attention, double wire, double streaming) {
  // The first and last chunks, and what the mask waits behind.
  constexpr double kShareAlwaysExposed = 0.11;
  return std::max(0.0, 3 * wire / 8 - local / 2) +
         std::max(0.0, wire / 2 + (wire > 0 ? streaming : 0) - attention) +
         std::max(0.0, wire / 8 - local / 2) + kShareAlwaysExposed * wire;
}

}  // namespace

LayerTime::LayerTime(const PassShape& pass, const Topology& topology, const Plan& plan,
                     const WeightedMask& mask)
    : attention(
          evaluate_in_detail(plan, mask.mask, pass.attention, topology, mask.kept + mask.making)) {
  double local = 0;
  double together = 0;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    const auto tokens =
        static_cast<double>(std::ranges::count(plan.home, rank) * pass.attention.block_size);
    const double own =
        tokens * pass.flops_per_token / flops_of(topology.ranks[rank], pass.attention);
    local = std::max(local, own);
    together = std::max(together, own + attention.rank_seconds[rank]);
  }
  const double wire = attention.wire_seconds + pass.streaming_seconds +
                      (mask.making > 0 ? mask_data_seconds(pass, topology, mask.mask.blocks()) : 0);
  if (plan.strategy == Strategy::gather) {
    // The link rests until the first piece is finished. Weights also wait for the mask.
    constexpr double kShareBeforeWeights = 0.45;
    const auto resting = [&](bool has_time) {
      return pass.streaming_seconds > 0 ? kShareBeforeWeights : 1.0 / gather_pieces(plan, has_time);
    };
    link_has_time = wire + resting(true) * together < together;
    // Each piece's kernels end in a partial wave, and the guests' tiles are packed twice.
    compute_seconds = together * (link_has_time ? 1.03 : 1.06);
    // The first layer has none to hide behind.
    seconds = std::max(compute_seconds, wire + resting(link_has_time) * compute_seconds) +
              attention.wire_seconds / pass.layers;
    return;
  }
  compute_seconds = local + attention.compute_seconds;
  // Only `auto` sends before a mask from the data is made.
  const bool sends_early =
      plan.strategy == Strategy::automatic || (plan.strategy == Strategy::sparsp && mask.kept == 1);
  seconds = local + attention.predicted_seconds;
  if (sends_early)
    seconds = std::min(
        seconds, compute_seconds + exposed_seconds(local, attention.compute_seconds,
                                                   attention.wire_seconds, pass.streaming_seconds));
  seconds = std::max(seconds, wire);
}

}  // namespace sparsp
