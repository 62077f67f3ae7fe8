#pragma once

#include "attention/layer_work.hpp"
#include "attention/mask_maker.hpp"
#include "attention/schedule.hpp"
#include "attention/tile_packer.hpp"
#include "device/table_stream.hpp"

namespace sparsp {

/// What a layer has if its mask is from the data.
struct FromData {
  MaskMaker* maker = nullptr;      ///< If set, it makes the mask on the way.
  kernels::Summaries summaries{};  ///< For a schedule with spare tiles.
  /// For a schedule with unsent keys: waits for the mask, and gives with_missed_keys().
  std::function<std::shared_ptr<const std::vector<Exchange>>()> complete;
};

/// Runs one rank's part of any schedule.
class Executor {
 public:
  Executor(Device& device, Transport& transport, int rank, const AttentionShape& shape);

  /// After these, schedules within those sizes allocate nothing.
  void reserve_memory(std::size_t bytes);
  void reserve_tables(std::size_t bytes);
  /// The rank's memory, laid out for a schedule. It keeps its contents unless it has to grow.
  [[nodiscard]] RankTiles tiles(const RankSchedule& mine);

  /// Part of the layer may be left for the next call, or for finish_earlier().
  void run(const std::shared_ptr<const Schedule>& schedule, const LayerWork& work,
           const Matrix& output, const FromData& from_data = {});
  void finish_earlier();

 private:
  void send_tables(const Schedule& schedule);
  [[nodiscard]] Rows rows_of(Instruction::Part part) const;
  void pack(const Instruction& instruction, const LayerWork& work);
  /// One piece, if any is left.
  void pack_next_guests(const LayerWork& work);
  /// The tasks from `first` on that the spare tiles have room for.
  [[nodiscard]] kernels::SparseAttention batch_of(int launch, int first) const;
  void summarise(int launch, int first, Lane lane);
  void attend(int launch, Lane lane);
  void fetch_missed(int launch, const FromData& from_data);
  void follow(const Instruction& instruction, const LayerWork& work, const FromData& from_data);
  void merge(const RankSchedule& mine, Instruction::Part part);
  void round_results(const RankSchedule& mine, int exchange, Lane lane);
  void keep_pace();

  Device& device_;
  Transport& transport_;
  int rank_;
  AttentionShape shape_;
  Buffer memory_;
  TableStream table_stream_;
  std::shared_ptr<const Schedule> resident_;
  TilePacker packer_;
  const kernels::OutputTile* leaving_ = nullptr;
  const kernels::OutputTile* returning_ = nullptr;
  kernels::SparseAttention attention_;
  const std::uint64_t* own_mask_ = nullptr;
  kernels::Summaries summaries_;
  kernels::MergeTiles merge_;
  std::array<int, 3> packed_heads_{};  ///< [part]: of this call's values.
  int packed_pieces_ = 0;              ///< Of this call's guests.
  int summarised_task_ = -1;           ///< The first of the batch that the spare tiles hold.
  /// The transport's round reads them. Under Strategy::gather it lasts into the next call.
  std::shared_ptr<const std::vector<Exchange>> exchanges_;
  bool has_sent_input_ = false;
  std::function<void()> unfinished_;
  std::array<std::unique_ptr<Event>, 2> finished_;  ///< The latest call, and the one before.
};

}  // namespace sparsp
