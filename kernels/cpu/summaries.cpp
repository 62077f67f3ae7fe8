#include "kernels/cpu/summaries.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "kernels/cpu/int8.hpp"
#include "kernels/cpu/vector_math.hpp"

// Highway compiles the rest of this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/summaries.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/lane_product-inl.hpp"

// A head's summaries are C, and then rows of fp32: mean key, variances, mean value, and the base-2
// logarithm of the length. Rows of zeros fill the last run.

HWY_BEFORE_NAMESPACE();
namespace sparsp::kernels::cpu::HWY_NAMESPACE {
namespace {

/// kQueries queries against all of a head's summaries.
class SummaryLogits {
 public:
  SummaryLogits(const TileArray& tiles, const auto& row_of_query, const Summaries& summaries,
                int head)
      : size_(tiles.head_size),
        stride_(3 * size_ + 1),
        blocks_(summaries.blocks),
        covariance_(summaries.of_head(head)),
        rows_(covariance_ + std::ptrdiff_t{size_} * size_),
        logits_(blocks_) {
    const float scale = 1 / std::sqrt(static_cast<float>(size_));
    std::array<float, kLargestSide> row{};
    for (int q = 0; q < kQueries; ++q) {
      read_query(tiles, row_of_query(q), row.data());
      for (int c = 0; c < size_; ++c) {
        queries_[c * kQueries + q] = row[c] * scale * kLog2E;
        squares_[c * kQueries + q] = row[c] * scale * row[c] * scale * (kLog2E / 2);
      }
    }
  }

  /// The blocks' softmax for each query, before its division by totals(). A block whose bit is set
  /// in `hidden` gets no weight.
  void weigh(float largest_spread, const std::uint64_t* hidden) {
    largest_.fill(kNoLogit);
    for (int first = 0; first < blocks_; first += kSummaryRun) {
      const float* rows = rows_ + first * stride_;
      const int count = std::min(kSummaryRun, blocks_ - first);
      multiply<false>({rows, stride_, 1}, count, queries_.data(), size_, totals_.data(),
                      with_means_.data());
      multiply<false>({rows + size_, stride_, 1}, count, squares_.data(), size_, totals_.data(),
                      spreads_.data());
      for (int i = 0; i < count; ++i) {
        const bool is_hidden = hidden != nullptr && (hidden[first / kSummaryRun] >> i & 1U) != 0;
        const float log_length = is_hidden ? -INFINITY : rows[i * stride_ + stride_ - 1];
        float* logits = logits_[first + i].values.data();
#pragma omp simd
        for (int q = 0; q < kQueries; ++q) {
          const float spread = spreads_[i * kQueries + q];
          logits[q] = with_means_[i * kQueries + q] + log_length +
                      (spread > largest_spread ? largest_spread : spread);
          largest_[q] = logits[q] > largest_[q] ? logits[q] : largest_[q];
        }
      }
    }
    totals_.fill(0);
    for (Lanes& block : logits_) {
#pragma omp simd
      for (int q = 0; q < kQueries; ++q) {
        // Weights this small change no sum, but their products would be slow denormals.
        const float exponent = block.values[q] - largest_[q];
        block.values[q] = exponent < -100.0F ? 0 : exp2_fast(exponent);
        totals_[q] += block.values[q];
      }
    }
  }

  /// The sum of the scoring rows' shares.
  [[nodiscard]] float mass_of(int block) const {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int q = 0; q < kScoringRows; ++q) sum += logits_[block].values[q] / totals_[q];
    return sum;
  }

  void write_partial(const TileArray& tiles, int first_row) {
    auto& result = squares_;  // which are done with
    multiply<false>({rows_ + std::ptrdiff_t{2} * size_, 1, stride_}, size_,
                    logits_[0].values.data(), blocks_, totals_.data(), result.data());
    // The queries are scaled for logits in base 2.
    alignas(64) std::array<float, kQueries> scales{};
    for (int q = 0; q < kQueries; ++q) scales[q] = totals_[q] == 0 ? 0 : kLog2E / totals_[q];
    multiply<true>({covariance_, size_, 1}, size_, queries_.data(), size_, scales.data(),
                   result.data());
    std::array<float, kLargestSide> row{};
    for (int q = 0; q < kQueries; ++q) {
      for (int c = 0; c < size_; ++c) row[c] = result[c * kQueries + q] / kLog2E;
      store_row(row.data(), tiles.tile(0), first_row + q);
      tiles.log_sums[first_row + q] = largest_[q] + std::log2(totals_[q]);
    }
  }

 private:
  struct alignas(64) Lanes {
    std::array<float, kQueries> values;
  };

  alignas(64) std::array<float, kLargestSide * kQueries> queries_;  // [channel][query]
  alignas(64) std::array<float, kLargestSide * kQueries> squares_;
  alignas(64) std::array<float, kSummaryRun * kQueries> with_means_;  // [block][query]
  alignas(64) std::array<float, kSummaryRun * kQueries> spreads_;
  alignas(64) std::array<float, kQueries> largest_;
  alignas(64) std::array<float, kQueries> totals_;
  int size_;
  std::ptrdiff_t stride_;
  int blocks_;
  const float* covariance_;
  const float* rows_;
  std::vector<Lanes> logits_;
};

void estimate_row(const EstimateMass& args, int row, int head) {
  const Summaries& summaries = args.summaries;
  const int first_row = args.query_tiles[row * summaries.heads + head] * args.tiles.block_size;
  const int length = args.lengths[args.own_blocks[row]];
  const auto row_of = [&](int query) {
    return first_row + scoring_row(query % kScoringRows, length);
  };
  SummaryLogits logits(args.tiles, row_of, summaries, head);
  logits.weigh(INFINITY, nullptr);
  for (int block = 0; block < summaries.blocks; ++block)
    args.write_score(row, head, block, logits.mass_of(block));
}

void summarise_task(const AttendSummaries& args, const AttentionTask& task) {
  const SparseAttention& sparse = args.sparse;
  const int block_size = sparse.tiles.block_size;
  for (int first = 0; first < block_size; first += kQueries) {
    const auto row_of = [&](int query) { return task.query_tile * block_size + first + query; };
    SummaryLogits logits(sparse.tiles, row_of, args.summaries, task.head);
    logits.weigh(kLargestSpread * kLog2E,
                 sparse.mask + std::ptrdiff_t{task.mask_row} * sparse.row_words);
    logits.write_partial(sparse.tiles, task.resume_tile * block_size + first);
  }
}

}  // namespace
}  // namespace sparsp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparsp::kernels::cpu {

HWY_EXPORT(estimate_row);
HWY_EXPORT(summarise_task);

void measure_tiles(const MeasureTiles& args) {
  const std::int64_t size = args.tiles.head_size;
  const std::int64_t heads = args.means.columns / size;
#pragma omp parallel for
  for (std::int64_t index = 0; index < args.means.rows * heads; ++index) {
    const std::int64_t block = index / heads;
    const std::int64_t head = index % heads;
    const Matrix tile =
        args.tiles.tile(args.places[block * args.place_stride + head] + args.place_offset);
    const int length = args.lengths[block];
    const auto average = [&](const Matrix& output, const auto& term) {
      std::vector<float> row(size);
      std::vector<float> sums(size);
      for (int token = 0; token < length; ++token) {
        load_row(tile, token, row.data());
        for (int c = 0; c < size; ++c) sums[c] += term(row[c], c);
      }
      for (float& sum : sums) sum /= static_cast<float>(length);
      store_row(sums.data(), output.column_range(head * size, size), block);
      return sums;
    };
    const std::vector<float> mean = average(args.means, [](float x, int) { return x; });
    if (args.variances)
      average(args.variances, [&](float x, int c) { return (x - mean[c]) * (x - mean[c]); });
  }
}

void arrange_summaries(const ArrangeSummaries& args) {
  const Summaries& summaries = args.summaries;
  const std::int64_t size = summaries.head_size;
#pragma omp parallel for
  for (int head = 0; head < summaries.heads; ++head) {
    float* next = summaries.of_head(head);
    std::fill_n(next, summaries.floats_of_head(), 0.0F);
    for (int row = 0; row < size; ++row, next += size)
      load_row(args.covariance.column_range(head * size, size), row, next);
    for (int block = 0; block < summaries.blocks; ++block) {
      for (const Matrix& moment :
           {args.moments.mean_keys, args.moments.key_variances, args.moments.mean_values}) {
        load_row(moment.column_range(head * size, size), args.row_of_block[block], next);
        next += size;
      }
      *next++ = std::log2(static_cast<float>(args.lengths[block]));
    }
  }
}

void estimate_mass(const EstimateMass& args) {
  const auto run = HWY_DYNAMIC_DISPATCH(estimate_row);
#pragma omp parallel for
  for (int index = 0; index < args.rows * args.summaries.heads; ++index)
    run(args, index % args.rows, index / args.rows);
}

void attend_summaries(const AttendSummaries& args) {
  const auto run = HWY_DYNAMIC_DISPATCH(summarise_task);
#pragma omp parallel for
  for (int index = 0; index < args.sparse.task_count; ++index) {
    const AttentionTask& task = args.sparse.tasks[index];
    if (task.resume_tile >= args.first_tile) run(args, task);
  }
}

}  // namespace sparsp::kernels::cpu
#endif
