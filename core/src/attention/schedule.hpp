#pragma once

#include <memory>

#include "kernels/tiles.hpp"
#include "plan/routing.hpp"
#include "transfer/transport.hpp"

namespace sparsp {

/// A rank's part of a schedule: flat tables for the kernels, over that rank's own array of tiles.
struct RankSchedule {
  int tile_count = 0;
  std::size_t memory_bytes = 0;
  Table<std::int32_t> query_tiles;  ///< [block of this home][head]
  Table<std::int32_t> key_tiles;
  Table<kernels::KeyBlock> keys;  ///< [head][block]: all that are here or will arrive.
  std::vector<std::uint64_t> filters;
  std::vector<kernels::AttentionTask> tasks;
  std::vector<int> launch_starts;  ///< Into `tasks`, with the end as a last entry.
  std::vector<kernels::MergeTask> merges;
  std::vector<std::int32_t> merge_parts;
  /// Tiles to round to FP8 before exchange 0, to restore after it, to round before exchange 1...
  std::vector<std::int32_t> conversions;
  std::vector<int> conversion_starts;
};

struct Instruction {
  enum class Kind : std::uint8_t {
    pack_keys,
    pack_values,  ///< Of the heads from the last such instruction's `index` up to this one's.
    pack_queries,
    send,
    receive,
    attend,
    catch_up,  ///< `lane` waits for the other compute lane.
  };

  Kind kind = Kind::attend;
  int index = 0;  ///< Of the exchange or the launch.
  Lane lane = Lane::compute;
};

/// A plan spelled out. Every rank follows the same program, and then merges its results.
/// A rank's memory holds its tiles, as many log-sum-exps, and then any compact keys and values.
struct Schedule {
  std::shared_ptr<const BlockMask> mask;
  std::vector<Instruction> program;
  std::vector<Exchange> exchanges;
  std::vector<RankSchedule> ranks;
};

/// `block_lengths[block]` says how many of its rows are tokens. A ring ignores `stages`.
[[nodiscard]] Schedule make_schedule(const Plan& plan, const Routing& routing,
                                     std::shared_ptr<const BlockMask> mask,
                                     const AttentionShape& shape,
                                     const std::vector<int>& block_lengths, int stages);

/// The bytes that `count` tiles take with their log-sum-exps.
[[nodiscard]] std::size_t memory_for_tiles(int count, const AttentionShape& shape);

/// Where a rank puts tiles when none of them has to travel. Only the tile tables are filled.
[[nodiscard]] RankSchedule resting_layout(int heads, const std::vector<int>& block_lengths);

}  // namespace sparsp
