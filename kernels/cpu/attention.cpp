#include "kernels/cpu/attention.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>

#include "kernels/cpu/vector_math.hpp"
#include "kernels/int8_tiles.hpp"

// Highway compiles the rest of this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/lane_product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparsp::kernels::cpu::HWY_NAMESPACE {
namespace {

struct alignas(64) Workspace {
  std::array<float, kLargestSide * kQueries> queries;  // [channel][query]
  std::array<float, kLargestSide * kQueries> weights;  // [key][query]
  std::array<float, kLargestSide * kQueries> result;   // [channel][query]
  std::array<float, 2 * kLargestSide * kLargestSide> keys_and_values;
  std::array<float, kQueries> largest;
  std::array<float, kQueries> total;
  std::array<float, kQueries> rescale;
};

/// Turns logits into weights under the running maximum, and says how the past must be rescaled.
void update_softmax(Workspace& work, int keys) {
  alignas(64) std::array<float, kQueries> largest = work.largest;
  alignas(64) std::array<float, kQueries> total{};
  for (int key = 0; key < keys; ++key) {
    const float* logits = &work.weights[key * kQueries];
    for (std::ptrdiff_t q = 0; q < kQueries; q += kLanes) {
      const Floats tag;
      hn::Store(hn::Max(hn::Load(tag, &largest[q]), hn::Load(tag, logits + q)), tag, &largest[q]);
    }
  }
  for (int key = 0; key < keys; ++key) {
    float* logits = &work.weights[key * kQueries];
#pragma omp simd simdlen(16)
    for (int q = 0; q < kQueries; ++q) {
      // Weights this small change no sum, but their products would be slow denormals.
      const float exponent = logits[q] - largest[q];
      logits[q] = exp2_fast(exponent < -60.0F ? -60.0F : exponent);
      total[q] += logits[q];
    }
  }
#pragma omp simd
  for (int q = 0; q < kQueries; ++q) {
    work.rescale[q] = exp2_fast(work.largest[q] - largest[q]);
    work.total[q] = work.total[q] * work.rescale[q] + total[q];
  }
  work.largest = largest;
}

/// Fills the workspace's weights for one block, and returns the block's values as fp32.
const float* weigh_keys(const TileArray& shape, const void* key_tiles, const KeyBlock& block,
                        Workspace& work) {
  const int head_size = shape.head_size;
  const std::ptrdiff_t tile_size = std::ptrdiff_t{shape.block_size} * head_size;
  const float* keys = work.keys_and_values.data();
  if (shape.type == DType::f32) {
    keys = static_cast<const float*>(key_tiles) + block.tile * tile_size;
  } else {
    convert(static_cast<const Bfloat16*>(key_tiles) + block.tile * tile_size, 2 * tile_size,
            work.keys_and_values.data());
  }
  multiply<false>({keys, head_size, 1}, block.length, work.queries.data(), head_size,
                  work.rescale.data(), work.weights.data());
  if (block.last_key_copies > 1) {
    const float bonus = std::log2(static_cast<float>(block.last_key_copies));
    for (int q = 0; q < kQueries; ++q) work.weights[(block.length - 1) * kQueries + q] += bonus;
  }
  update_softmax(work, block.length);
  return keys + tile_size;
}

void load_transposed(const Matrix& rows, float scale, float* columns) {
  std::array<float, kLargestSide> row{};
  for (int q = 0; q < kQueries; ++q) {
    load_row(rows, q, row.data());
    for (int c = 0; c < rows.columns; ++c) columns[c * kQueries + q] = row[c] * scale;
  }
}

Workspace& begin_queries(const Matrix& queries) {
  thread_local const auto work = std::make_unique<Workspace>();
  load_transposed(queries, kLog2E / std::sqrt(static_cast<float>(queries.columns)),
                  work->queries.data());
  work->largest.fill(kNoLogit);
  work->total.fill(0);
  return *work;
}

void begin_result(const TileArray& tiles, const AttentionTask& task, int first, Workspace& work) {
  if (task.resume_tile < 0) {
    std::fill_n(work.result.begin(), tiles.head_size * kQueries, 0.0F);
    return;
  }
  load_transposed(tiles.tile(task.resume_tile).row_range(first, kQueries), 1, work.result.data());
  const float* sums = tiles.log_sums + std::ptrdiff_t{task.resume_tile} * tiles.block_size + first;
  for (int q = 0; q < kQueries; ++q) {
    work.largest[q] = std::max(sums[q], kNoLogit);
    work.total[q] = sums[q] > kNoLogit ? 1 : 0;
  }
}

void finish_task(const SparseAttention& args, const AttentionTask& task, int first,
                 const Workspace& work) {
  const TileArray& tiles = args.tiles;
  const Matrix output =
      task.result_tile >= 0
          ? tiles.tile(task.result_tile)
          : args.output.column_range(std::int64_t{task.head} * tiles.head_size, tiles.head_size)
                .row_range(std::int64_t{task.output_block} * tiles.block_size, tiles.block_size);
  std::array<float, kLargestSide> row{};
  for (int q = 0; q < kQueries; ++q) {
    const float scale = work.total[q] == 0 ? 0 : 1 / work.total[q];
    for (int c = 0; c < tiles.head_size; ++c) row[c] = work.result[c * kQueries + q] * scale;
    store_row(row.data(), output, first + q);
    if (task.result_tile >= 0) {
      tiles.log_sums[std::ptrdiff_t{task.result_tile} * tiles.block_size + first + q] =
          work.largest[q] + std::log2(work.total[q]);
    }
  }
}

void attend_queries(const SparseAttention& args, const AttentionTask& task, int first) {
  Workspace& work = begin_queries(args.tiles.tile(task.query_tile).row_range(first, kQueries));
  begin_result(args.tiles, task, first, work);
  const int head_size = args.tiles.head_size;
  const KeyBlock* keys = args.keys + std::ptrdiff_t{task.head} * args.key_blocks;
  for (std::ptrdiff_t word = 0; word < args.row_words; ++word) {
    std::uint64_t bits = args.mask[std::ptrdiff_t{task.mask_row} * args.row_words + word] &
                         args.filters[std::ptrdiff_t{task.filter_row} * args.row_words + word];
    for (; bits != 0; bits &= bits - 1) {
      const KeyBlock& block = keys[word * 64 + std::countr_zero(bits)];
      const float* values = weigh_keys(args.tiles, args.key_tiles, block, work);
      multiply<true>({values, 1, head_size}, head_size, work.weights.data(), block.length,
                     work.rescale.data(), work.result.data());
    }
  }
  finish_task(args, task, first, work);
}

void probe_block(const ProbeKeys& args, std::int64_t head, std::int64_t block) {
  static_assert(kSamples == kQueries);
  const std::int64_t head_size = args.tiles.head_size;
  const Matrix samples{const_cast<float*>(args.samples), DType::f32, kSamples,
                       args.heads * head_size};
  Workspace& work = begin_queries(samples.column_range(head * head_size, head_size));
  const KeyBlock keys = args.keys[head * args.blocks + block];
  if (args.tiles.int8_inputs == nullptr) {
    weigh_keys(args.tiles, args.tiles.data, keys, work);
  } else {
    const Int8TileFormat format{args.tiles.block_size, args.tiles.head_size};
    const auto* tile =
        static_cast<const std::int8_t*>(args.tiles.int8_inputs) + format.start_of(keys.tile);
    for (int i = 0; i < keys.length * format.head_size; ++i)
      work.keys_and_values[i] =
          format.value(tile, TileRole::key, i / format.head_size, i % format.head_size);
    weigh_keys({.block_size = format.block_size, .head_size = format.head_size},
               work.keys_and_values.data(), {0, keys.length}, work);
  }
  float* log_sums = args.log_sums + (block * args.heads + head) * kSamples;
  for (int q = 0; q < kQueries; ++q) log_sums[q] = work.largest[q] + std::log2(work.total[q]);
}

}  // namespace
}  // namespace sparsp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparsp::kernels::cpu {

HWY_EXPORT(attend_queries);
HWY_EXPORT(probe_block);

void probe_keys(const ProbeKeys& args) {
  const auto probe = HWY_DYNAMIC_DISPATCH(probe_block);
#pragma omp parallel for
  for (int index = 0; index < args.heads * args.blocks; ++index) {
    probe(args, index / args.blocks, index % args.blocks);
  }
}

void attend(const SparseAttention& args) {
  constexpr int kQueriesAtOnce = 64;
  const int parts = args.tiles.block_size / kQueriesAtOnce;
  const auto run = HWY_DYNAMIC_DISPATCH(attend_queries);
#pragma omp parallel for schedule(dynamic)
  for (int index = 0; index < args.task_count * parts; ++index) {
    run(args, args.tasks[index / parts], index % parts * kQueriesAtOnce);
  }
}

}  // namespace sparsp::kernels::cpu
#endif
