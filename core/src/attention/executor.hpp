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
  std::function<HeadRows()> values;
};

/// Runs one rank's part of any schedule.
class Executor {
 public:
  Executor(Device& device, Transport& transport, int rank, const kernels::TileArray& tile_shape);

  /// The rank's tile memory, with room for `count` tiles. It keeps its contents unless it grows.
  [[nodiscard]] kernels::TileArray tiles(int count);

  void run(const std::shared_ptr<const Schedule>& schedule, const Projections& projections,
           const Matrix& output);

 private:
  void send_tables(const Schedule& schedule);

  Device& device_;
  Transport& transport_;
  int rank_;
  kernels::TileArray tile_shape_;
  Buffer memory_;
  TableStream table_stream_;
  std::shared_ptr<const Schedule> resident_;
  const void* query_tiles_ = nullptr;
  const void* key_tiles_ = nullptr;
  kernels::SparseAttention attention_;
  kernels::MergeTiles merge_;
};

}  // namespace sparsp
