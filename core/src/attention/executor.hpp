#pragma once

#include <functional>

#include "attention/schedule.hpp"
#include "device/device.hpp"
#include "device/table_stream.hpp"

namespace sparsp {

/// A rank's rows of Q, K or V for all heads, and what is done to them on the way into tiles.
struct HeadRows {
  Matrix rows;
  const float* norm_weight = nullptr;
  float epsilon = 0;
  const float* rotation = nullptr;

  void pack(Device& device, const kernels::TileArray& tiles, const void* destinations,
            int offset = 0) const {
    device.kernels().pack_tiles({rows, tiles, static_cast<const std::int32_t*>(destinations),
                                 offset, norm_weight, epsilon, rotation});
  }
};

/// Each queues its projection when called, so that attention can choose what to overlap it with.
/// The three results must not share memory. An empty function means: already in its tiles.
struct Projections {
  std::function<HeadRows()> queries;
  std::function<HeadRows()> keys;
  /// Returns these columns of the values, which need no norm and no rotation.
  std::function<Matrix(std::int64_t first, std::int64_t count)> values;
};

/// Runs one rank's part of any schedule.
class Executor {
 public:
  Executor(Device& device, Transport& transport, int rank, const AttentionShape& shape);

  /// After these, schedules within those sizes allocate nothing.
  void reserve_memory(std::size_t bytes);
  void reserve_tables(std::size_t bytes);
  /// The rank's memory as `count` tiles. It keeps its contents unless it has to grow.
  [[nodiscard]] kernels::TileArray tiles(int count);

  void run(const std::shared_ptr<const Schedule>& schedule, const Projections& projections,
           const Matrix& output);

 private:
  void send_tables(const Schedule& schedule);
  void pack_values(const Projections& projections, int first_head, int end_head);
  void convert(const RankSchedule& mine, const Instruction& transfer);
  void keep_pace();

  Device& device_;
  Transport& transport_;
  int rank_;
  AttentionShape shape_;
  Buffer memory_;
  TableStream table_stream_;
  std::shared_ptr<const Schedule> resident_;
  const void* query_tiles_ = nullptr;
  const std::int32_t* key_tiles_ = nullptr;
  const std::int32_t* conversions_ = nullptr;
  kernels::SparseAttention attention_;
  kernels::MergeTiles merge_;
  std::array<std::unique_ptr<Event>, 2> finished_;  ///< The latest call, and the one before.
};

}  // namespace sparsp
