#pragma once

#include "device/arithmetic.hpp"
#include "kernels/tiles.hpp"
#include "sparsp/plan.hpp"

namespace sparsp {

[[nodiscard]] AttentionShape attention_shape(int heads, int head_size, int block_size,
                                             Arithmetic arithmetic);

/// A rank's tiles on its device.
struct RankTiles : kernels::TileArray {
  float* row_workspace = nullptr;  ///< For kernels::PackInt8Tiles.
  int first_spare = 0;             ///< As in RankSchedule.
};

/// Where a rank's tiles lie in its memory. The inputs, which are Q, K and V, come first. Exact
/// results lie among them and share their numbers; those of 8-bit inputs lie behind them.
class TileMemory {
 public:
  struct Counts {
    int inputs = 0;
    int results = 0;  ///< Those that are numbered apart.
    int own_blocks = 0;
  };

  TileMemory(const AttentionShape& shape, Counts counts);

  [[nodiscard]] std::size_t bytes() const { return end_; }
  [[nodiscard]] RankTiles tiles_at(std::byte* memory) const;

  /// Where each of these starts, in bytes.
  [[nodiscard]] std::size_t input(int tile) const { return tile * input_bytes_; }
  [[nodiscard]] std::size_t result(int tile) const { return results_ + tile * result_bytes_; }
  [[nodiscard]] std::size_t log_sums(int tile) const {
    return log_sums_ + sizeof(float) * tile * shape_.block_size;
  }

 private:
  AttentionShape shape_;
  std::size_t input_bytes_;
  std::size_t result_bytes_;
  std::size_t results_ = 0;
  std::size_t log_sums_ = 0;
  std::size_t row_workspace_ = 0;
  std::size_t end_ = 0;
};

}  // namespace sparsp
