#pragma once

#include <memory>

#include "attention/layer_work.hpp"
#include "attention/tile_memory.hpp"
#include "kernels/int8_tiles.hpp"
#include "plan/routing.hpp"
#include "transfer/transport.hpp"

namespace sparsp {

/// A rank's part of a schedule: flat tables for the kernels, over that rank's own array of tiles.
struct RankSchedule {
  TileMemory::Counts counts;
  int lead_blocks = 0;  ///< The first of this home's blocks; see Pipelining.
  std::size_t memory_bytes = 0;
  std::vector<std::int32_t> block_lengths;  ///< [block of this home, and then guest]
  Table<std::int32_t> query_tiles;          ///< [block of this home][head]
  Table<std::int32_t> key_tiles;            ///< [block of this home, and then guest][head]
  /// Under Strategy::gather: [rank][piece], the rows that each exchange brings or takes.
  Table<Rows> pieces;
  Table<kernels::KeyBlock> keys;  ///< [head][block]: all that are here or will arrive.
  std::vector<std::uint64_t> filters;
  std::vector<kernels::AttentionTask> tasks;
  std::vector<int> launch_starts;          ///< Into `tasks`, with the end as a last entry.
  std::vector<kernels::MergeTask> merges;  ///< Those of the lead come first.
  int lead_merges = 0;
  std::vector<std::int32_t> merge_parts;
  /// In 8 bits: the finished rows that are rounded before each exchange, with the end as a last
  /// start, and those that come home, of which the lead's are first.
  std::vector<kernels::OutputTile> leaving;
  std::vector<int> leaving_starts;
  std::vector<kernels::OutputTile> returning;
  int lead_returning = 0;
  /// The last result tiles, if the schedule has summaries. A row's first task resumes from one,
  /// which its summaries fill, so a launch runs in batches of as many tasks.
  int first_spare = 0;
  int spare_tiles = 0;
};

struct Instruction {
  enum class Kind : std::uint8_t {
    pack_keys,
    pack_values,  ///< Of the heads from the last such instruction's `index` up to this one's.
    pack_queries,
    send,
    receive,
    attend,
    catch_up,     ///< `lane` waits for the other compute lane.
    pool,         ///< These two make the mask, unless it is known.
    choose_mask,  ///< While it waits, it packs the guests that are left.
    /// The host waits for the mask, and adds the keys that were not predicted to the exchanges.
    /// Meanwhile the device begins the launch `index` with its summaries.
    fetch_missed,
    leave_link,  ///< To LayerWork::on_link_idle.
    merge,
    finish,          ///< The rest of the layer.
    finish_earlier,  ///< What the layer before has left unfinished.
    // The rest take a piece, for Strategy::gather.
    send_input,   ///< Unless the layer before has.
    pack_guests,  ///< All that are left before it.
    begin_next_input,
    finish_piece,  ///< And send it, as the next layer's input.
  };

  enum class Part : std::uint8_t { all, lead, rest };

  Kind kind = Kind::attend;
  int index = 0;  ///< Of the exchange or the launch.
  Lane lane = Lane::compute;
  Part part = Part::all;  ///< The rank's tokens that are packed, merged or finished.
};

/// How a layer's transfers hide behind its computing.
struct Pipelining {
  /// Of attention itself; 1 means exchange, compute, exchange. A ring ignores every field.
  int chunks = 1;
  /// Half of a rank's tokens lead: they finish the layer while the others' results come back.
  bool has_lead = false;
  /// The lead's inputs travel while the others finish the layer before. The routes must then be
  /// known before the queries and keys are.
  bool sends_lead_early = false;
  /// All that Strategy::gather reads. Its pieces are then fewer, and the guests' last ones are kept
  /// to fill the mask's waits. Either would cost a rank that waits for its link.
  bool link_has_time = false;
};

/// A block of keys that has its place on a rank, but travels only if the mask asks for it.
struct UnsentKeys {
  int exchange = 0;
  int head = 0;
  int block = 0;
  Copy copy;
};

/// A plan spelled out. Every rank follows the same program.
struct Schedule {
  std::shared_ptr<const BlockMask> mask;
  std::vector<Instruction> program;
  std::vector<Exchange> exchanges;
  std::vector<RankSchedule> ranks;
  std::vector<UnsentKeys> unsent;
  bool gathers = false;  ///< The exchanges are of LayerWork::input, not of tiles.
};

/// What becomes of the blocks that a mask skips.
enum class Skipped : std::uint8_t { dropped, summarised };

/// How a schedule's mask relates to the one that it runs.
struct Masking {
  Skipped skipped = Skipped::dropped;
  /// The tasks' rows are those of a mask that a MaskMaker makes on the way.
  bool is_made_on_the_way = false;
  /// The schedule's own mask then only predicts that one, and must change no bit of the result. So
  /// no row is computed in parts, and in 8 bits every row is rounded as if it travelled.
  bool is_predicted = false;
  const Schedule* resting = nullptr;  ///< If set, each home's tiles lie as they do in this one.
};

/// Under Strategy::gather, the other ranks' blocks, as they follow the rank's own.
[[nodiscard]] std::vector<int> guest_blocks(const std::vector<int>& home, int rank);

/// The schedule's exchanges, with the unsent keys that `mask` needs under the plan.
[[nodiscard]] std::vector<Exchange> with_missed_keys(const Schedule& schedule, const Plan& plan,
                                                     const BlockMask& mask);

/// `block_lengths[block]` says how many of its rows are tokens.
[[nodiscard]] Schedule make_schedule(const Plan& plan, const Routing& routing,
                                     std::shared_ptr<const BlockMask> mask,
                                     const AttentionShape& shape,
                                     const std::vector<int>& block_lengths, Pipelining pipelining,
                                     const Masking& masking = {});

}  // namespace sparsp
