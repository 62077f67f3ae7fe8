#pragma once

#include <cstdint>
#include <vector>

#include "sparsp/mask.hpp"

// Where attention is computed, and what that sends between ranks. Nothing here touches a device,
// and equal arguments give equal results. Arguments that disagree throw InvalidArgument.

namespace sparsp {

enum class Strategy : std::uint8_t {
  automatic,  ///< Free homes and sites: the plan with the lowest predicted time.
  sparsp,     ///< Each block is computed at its home, and keys go only where they are needed.
  ulysses,    ///< Each head is computed on one rank: exchange, compute, exchange.
  ring,       ///< All keys pass from rank to rank.
  /// The layer's input goes to every rank, which projects K and V itself. It needs a model.
  gather,
};

/// How Q, K, V and O are multiplied, and travel between ranks.
enum class TileFormat : std::uint8_t {
  exact,  ///< As the elements are.
  int8,   ///< 8-bit integers with scales: about half the bytes of bf16, and an error of 1 to 3%.
};

/// The sizes of one attention layer that its mask does not give.
struct AttentionShape {
  int heads = 1;
  int head_size = 128;
  int block_size = 128;
  int element_bytes = 2;
  int text_blocks = 0;  ///< The last blocks, whose query rows are dense.
  TileFormat format = TileFormat::exact;
  int input_width = 0;  ///< A token's values before its projections, unless all heads have as many.
};

struct RankSpeed {
  double flops = 150e12;                ///< Sustained, in bf16. The defaults are an RTX 4090's.
  double link_bytes_per_second = 22e9;  ///< Each way. The default is PCIe 4 x16.
  /// Ranks that give the same number, from 0 up, share one link with the sum of their rates.
  int shared_link = -1;
  double int8_speedup = 3;                                ///< Over `flops`.
  std::uint64_t memory_bytes = std::uint64_t{24} << 30U;  ///< For forecast_clip() alone.
};

/// 1 to 64 ranks.
struct Topology {
  std::vector<RankSpeed> ranks;
  /// Empty, or [from][to]: a pair's rate, where it is below that of the two ranks' own links.
  std::vector<std::vector<double>> pair_bytes_per_second;
  bool shares_processor = false;  ///< What one rank leaves idle, the others get.
};

struct Plan {
  Strategy strategy = Strategy::automatic;
  int ranks = 1;
  /// [block]: the rank that holds the block's tokens, for all heads.
  std::vector<int> home;
  /// [head][block]: the rank that computes this query block of this head.
  std::vector<std::vector<int>> site;
  /// Query blocks that are computed in parts, each key block at that key block's site.
  std::vector<int> split_rows;
};

/// Bytes between ranks, [from][to].
using ByteMatrix = std::vector<std::vector<std::uint64_t>>;

[[nodiscard]] SPARSP_API std::uint64_t total_of(const ByteMatrix& bytes);

struct PlanCost {
  /// Blocks of one head of Q, K, V or O that cross between ranks; a log-sum-exp counts 1/64.
  double volume = 0;
  ByteMatrix bytes;
  std::uint64_t busiest_link_bytes = 0;  ///< The most that one rank sends or receives.
  double imbalance = 1;                  ///< The slowest rank's compute over the ideal.
  double compute_seconds = 0;            ///< The slowest rank's, if nothing had to travel.
  double predicted_seconds = 0;
};

/// Searches homes and sites. Takes up to a few seconds.
[[nodiscard]] SPARSP_API Plan make_plan(const BlockMask& mask, const AttentionShape& shape,
                                        const Topology& topology, Strategy strategy);

[[nodiscard]] SPARSP_API PlanCost evaluate_plan(const Plan& plan, const BlockMask& mask,
                                                const AttentionShape& shape,
                                                const Topology& topology);

}  // namespace sparsp
