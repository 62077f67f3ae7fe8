#pragma once

#include "attention/layer_work.hpp"
#include "attention/mask_maker.hpp"
#include "attention/schedule.hpp"
#include "attention/tile_packer.hpp"
#include "device/table_stream.hpp"

namespace sparsp {

/// Runs one rank's part of any schedule.
class Executor {
 public:
  Executor(Device& device, Transport& transport, int rank, const AttentionShape& shape);

  /// After these, schedules within those sizes allocate nothing.
  void reserve_memory(std::size_t bytes);
  void reserve_tables(std::size_t bytes);
  /// The rank's memory, laid out for a schedule. It keeps its contents unless it has to grow.
  [[nodiscard]] RankTiles tiles(const RankSchedule& mine);

  /// With `mask_maker`, the tasks' rows are those of the mask that it makes on the way. A schedule
  /// with spare tiles needs `summaries`.
  /// Part of the layer may be left for the next call, or for finish_earlier().
  void run(const std::shared_ptr<const Schedule>& schedule, const LayerWork& work,
           const Matrix& output, MaskMaker* mask_maker = nullptr,
           const kernels::Summaries& summaries = {});
  void finish_earlier();

 private:
  void send_tables(const Schedule& schedule);
  [[nodiscard]] Rows rows_of(Instruction::Part part) const;
  void pack(const Instruction& instruction, const LayerWork& work);
  void attend(const RankSchedule& mine, int index, Lane lane, const MaskMaker* mask_maker);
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
  kernels::Summaries summaries_;
  kernels::MergeTiles merge_;
  std::array<int, 3> packed_heads_{};  ///< [part]: of this call's values.
  std::function<void()> unfinished_;
  std::array<std::unique_ptr<Event>, 2> finished_;  ///< The latest call, and the one before.
};

}  // namespace sparsp
