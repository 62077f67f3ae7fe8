#pragma once

#include <memory>

#include "kernels/tiles.hpp"
#include "plan/routing.hpp"
#include "transfer/transport.hpp"

namespace sparsp {

/// A rank's part of a schedule: flat tables for the kernels, over that rank's own array of tiles.
struct RankSchedule {
  int blocks = 0;       ///< Of this home.
  int lead_blocks = 0;  ///< The first of them; see Pipelining.
  int tile_count = 0;
  std::size_t memory_bytes = 0;
  Table<std::int32_t> query_tiles;  ///< [block of this home][head]
  Table<std::int32_t> key_tiles;
  Table<kernels::KeyBlock> keys;  ///< [head][block]: all that are here or will arrive.
  std::vector<std::uint64_t> filters;
  std::vector<kernels::AttentionTask> tasks;
  std::vector<int> launch_starts;          ///< Into `tasks`, with the end as a last entry.
  std::vector<kernels::MergeTask> merges;  ///< Those of the lead come first.
  int lead_merges = 0;
  std::vector<std::int32_t> merge_parts;
  /// Tiles to round to FP8 before exchange 0, to restore after it, to round before exchange 1...
  std::vector<std::int32_t> conversions;
  std::vector<int> conversion_starts;
  /// For QkFormat::int8, the queries and keys that each launch is the first to read.
  std::vector<std::int32_t> roundings;
  std::vector<int> rounding_starts;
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
    pool,      ///< These two make the mask, unless it is known.
    choose_mask,
    merge,
    finish,          ///< The rest of the layer.
    finish_earlier,  ///< What the layer before has left unfinished.
  };

  enum class Part : std::uint8_t { all, lead, rest };

  Kind kind = Kind::attend;
  int index = 0;  ///< Of the exchange or the launch.
  Lane lane = Lane::compute;
  Part part = Part::all;  ///< The rank's tokens that are packed, merged or finished.
};

/// How a layer's transfers hide behind its computing.
struct Pipelining {
  /// Of attention itself; 1 means exchange, compute, exchange. A ring ignores all three fields.
  int chunks = 1;
  /// Half of a rank's tokens lead: they finish the layer while the others' results come back.
  bool has_lead = false;
  /// The lead's inputs travel while the others finish the layer before. The routes must then be
  /// known before the queries and keys are.
  bool sends_lead_early = false;
};

/// A plan spelled out. Every rank follows the same program.
/// A rank's memory holds its tiles, as many log-sum-exps, any 8-bit tiles and their scales, and
/// then any FP8 keys and values.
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
                                     const std::vector<int>& block_lengths, Pipelining pipelining);

/// The bytes that `count` tiles take, without FP8 ones.
[[nodiscard]] std::size_t memory_for_tiles(int count, const AttentionShape& shape);

}  // namespace sparsp
