#pragma once

#include "sparsp/plan.hpp"
#include "support/bits.hpp"
#include "support/table.hpp"

namespace sparsp {

/// One bit a rank.
using RankSet = std::uint64_t;

/// Who needs what under a plan. Only `auto` and `sparsp` ask the mask which keys.
struct Routing {
  Routing(const Plan& plan, const BlockMask& mask);

  Table<RankSet> key_ranks;    ///< [head][block]: who needs its K and V; may include its home.
  Table<RankSet> query_ranks;  ///< [head][block]: who computes its row, or a part of it.
  Table<std::int64_t> work;    ///< [head][rank]: mask entries computed.
  std::vector<bool> is_split;  ///< [block]
};

[[nodiscard]] RankSet ranks_among(const std::vector<int>& rank_of_block);

/// [rank]: the blocks `i` with `rank_of_block[i] == rank`, as a row of a mask.
[[nodiscard]] Table<std::uint64_t> blocks_by_rank(const std::vector<int>& rank_of_block, int ranks);

}  // namespace sparsp
