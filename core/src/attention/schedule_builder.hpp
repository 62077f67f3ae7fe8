#pragma once

#include "attention/schedule.hpp"
#include "support/numbers.hpp"

namespace sparsp {

/// The bookkeeping that every kind of schedule needs.
class ScheduleBuilder {
 public:
  // The first rows of every rank's filters.
  static constexpr int kAllKeys = 0;
  static constexpr int kLocalKeys = 1;
  static constexpr int kRemoteKeys = 2;

  /// Finished `rows` travel in the tiles of their queries.
  enum class Load : std::uint8_t { keys, rows, partial_rows, log_sums };

  struct TileCopy {
    Load load = Load::rows;
    int exchange = 0;
    int from = 0;
    int to = 0;
    int source = 0;
    int destination = 0;
    int tiles = 1;
  };

  using Launches = std::vector<std::vector<kernels::AttentionTask>>;

  ScheduleBuilder(const Plan& the_plan, std::shared_ptr<const BlockMask> the_mask,
                  const AttentionShape& the_shape, const Masking& the_masking);

  /// The first of `tiles` new ones.
  int allocate(int rank, int tiles);
  int allocate_result(int rank);
  int add_filter(int rank, Bits keys);
  void add_copy(const TileCopy& copy);
  void add_unsent(const TileCopy& copy, int head, int block);
  /// For an exchange that is not of tiles.
  void add_bytes(int exchange, const Copy& copy);
  [[nodiscard]] RankSchedule& rank_schedule(int rank) { return schedule_.ranks[rank]; }
  void add_launches(int rank, const Launches& launches);
  /// Makes the block's output at its home from these tiles there.
  void add_merge(int head, int block, std::span<const int> parts);
  /// Sends a finished row's result home. Calls come in the order of their exchanges.
  void add_return(int exchange, int rank, int head, int block, int result_tile);
  void emit(Instruction::Kind kind, int index = 0, Lane lane = Lane::compute);
  void emit(Instruction::Kind kind, Instruction::Part part, int index = 0);
  /// Packs all of the rank's tokens, in an order that lets what the mask needs travel meanwhile.
  void emit_packing();
  /// Finishes the layer before, packs, and makes the mask.
  void emit_inputs();
  /// Makes half of each rank's blocks its lead.
  void choose_leads();
  [[nodiscard]] bool is_lead(int block) const {
    return place_at_home[block] < schedule_.ranks[plan.home[block]].lead_blocks;
  }
  /// A row of the mask against all keys, with no place for its result yet.
  [[nodiscard]] kernels::AttentionTask task_for(int rank, int head, int block) const;

  /// Starts each row from the summaries of the blocks that it skips. Comes after all tasks.
  void add_summaries();
  [[nodiscard]] Schedule finish(const std::vector<int>& block_lengths) &&;

  const Plan& plan;
  const BlockMask& mask;
  const AttentionShape& shape;
  const Masking& masking;
  const Table<std::uint64_t> held;       ///< [home]: its blocks, as a row of the mask.
  std::vector<std::vector<int>> blocks;  ///< [home]
  std::vector<std::vector<int>> guests;  ///< [rank]: other blocks whose keys it packs.
  std::vector<int> place_at_home;
  std::vector<Table<int>> key_tiles;  ///< [rank][head][block]
  std::vector<Table<int>> query_tiles;

 private:
  void write_tile_tables(int rank, const std::vector<int>& block_lengths);
  void write_exchanges();

  std::vector<int> first_column_;  ///< [home]: the blocks of the homes before it.
  std::vector<TileCopy> copies_;
  std::vector<TileCopy> unsent_;
  Schedule schedule_;
};

/// For plans that route by demand, and for Ulysses.
void build_routed(ScheduleBuilder& builder, const Routing& routing, Pipelining pipelining);
void build_ring(ScheduleBuilder& builder);
void build_gather(ScheduleBuilder& builder, bool link_has_time);

}  // namespace sparsp
