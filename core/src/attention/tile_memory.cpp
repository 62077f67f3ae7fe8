#include "attention/tile_memory.hpp"

#include "plan/cost.hpp"

namespace sparsp {

AttentionShape attention_shape(int heads, int head_size, int block_size, Arithmetic arithmetic) {
  return {.heads = heads,
          .head_size = head_size,
          .block_size = block_size,
          .element_bytes = static_cast<int>(size_of(arithmetic.type)),
          .format = arithmetic.is_int8 ? TileFormat::int8 : TileFormat::exact};
}

TileMemory::TileMemory(const AttentionShape& shape, Counts counts)
    : shape_(shape),
      input_bytes_(static_cast<std::size_t>(tile_bytes(shape))),
      result_bytes_(static_cast<std::size_t>(partial_tile_bytes(shape))) {
  const bool is_int8 = shape.format == TileFormat::int8;
  const int results = is_int8 ? counts.results : counts.inputs + counts.results;
  results_ = is_int8 ? input(counts.inputs) : 0;
  log_sums_ = result(results);
  row_workspace_ = log_sums(results);
  end_ = row_workspace_ + (is_int8 ? sizeof(float) * counts.own_blocks * shape.block_size : 0);
}

RankTiles TileMemory::tiles_at(std::byte* memory) const {
  return {{.data = memory + results_,
           .type = shape_.element_bytes == 4 ? kernels::DType::f32 : kernels::DType::bf16,
           .block_size = shape_.block_size,
           .head_size = shape_.head_size,
           .log_sums = reinterpret_cast<float*>(memory + log_sums_),
           .int8_inputs = shape_.format == TileFormat::int8 ? memory : nullptr},
          reinterpret_cast<float*>(memory + row_workspace_)};
}

}  // namespace sparsp
