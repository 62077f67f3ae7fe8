#pragma once

#include <memory>

#include "kernels/tiles.hpp"
#include "plan/routing.hpp"
#include "transfer/transport.hpp"

namespace sparsp {

/// A rank's part of a schedule: flat tables for the kernels, over that rank's own array of tiles.
struct RankSchedule {
  int tile_count = 0;
  Table<std::int32_t> query_tiles;  ///< [block of this home][head]
  Table<std::int32_t> key_tiles;
  Table<kernels::KeyBlock> keys;  ///< [head][block]: all that are here or will arrive.
  std::vector<std::uint64_t> filters;
  std::vector<kernels::AttentionTask> tasks;
  std::vector<int> launch_starts;  ///< Into `tasks`, with the end as a last entry.
  std::vector<kernels::MergeTask> merges;
  std::vector<std::int32_t> merge_parts;
};

struct Instruction {
  enum class Kind : std::uint8_t { pack_keys, pack_queries, send, receive, attend };

  Kind kind = Kind::attend;
  int index = 0;  ///< Of the exchange or the launch.
};

/// A plan spelled out. Every rank follows the same program, and then merges its results.
/// A rank's memory holds its tiles, and then as many log-sum-exps.
struct Schedule {
  std::shared_ptr<const BlockMask> mask;
  std::vector<Instruction> program;
  std::vector<Exchange> exchanges;
  std::vector<RankSchedule> ranks;
};

/// `block_lengths[block]` says how many of its rows are tokens.
[[nodiscard]] Schedule make_schedule(const Plan& plan, const Routing& routing,
                                     std::shared_ptr<const BlockMask> mask,
                                     const AttentionShape& shape,
                                     const std::vector<int>& block_lengths);

/// Where a rank puts tiles when none of them has to travel. Only the tile tables are filled.
[[nodiscard]] RankSchedule resting_layout(int heads, const std::vector<int>& block_lengths);

}  // namespace sparsp
