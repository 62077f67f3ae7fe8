#include "kernels/cpu/rows.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/cpu/vector_math.hpp"

// Highway compiles the rest of this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparsp::kernels::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void center(float* x, std::int64_t count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < count; ++i) sum += x[i];
  const float mean = sum / static_cast<float>(count);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) x[i] -= mean;
}

HWY_INLINE void scale_to_unit_rms(float* x, std::int64_t count, const float* weight,
                                  float epsilon) {
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (std::int64_t i = 0; i < count; ++i) squares += x[i] * x[i];
  const float scale = 1 / std::sqrt(squares / static_cast<float>(count) + epsilon);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) x[i] *= scale * weight[i];
}

HWY_INLINE void add(float* x, const float* y, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) x[i] += y[i];
}

HWY_INLINE void multiply(float* x, const float* y, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) x[i] *= y[i];
}

HWY_INLINE void apply_silu(float* x, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) x[i] = silu(x[i]);
}

void normalize_rows(const Normalize& args, std::int64_t begin, std::int64_t end) {
  const std::int64_t count = args.input.columns;
  std::vector<float> x(count);
  std::vector<float> update(count);
  for (std::int64_t row = begin; row < end; ++row) {
    const std::int64_t set = args.offset_for(row);
    load_row(args.input, row, x.data());
    if (args.update) {
      load_row(args.update, row, update.data());
      if (args.gate != nullptr) multiply(update.data(), args.gate + set, count);
      add(x.data(), update.data(), count);
      store_row(x.data(), args.input, row);
    }
    if (args.subtract_mean) center(x.data(), count);
    scale_to_unit_rms(x.data(), count, args.weight + set, args.epsilon);
    if (args.bias != nullptr) add(x.data(), args.bias + set, count);
    if (args.silu) apply_silu(x.data(), count);
    store_row(x.data(), args.output, row);
  }
}

void elementwise_rows(const Elementwise& args, std::int64_t begin, std::int64_t end) {
  const std::int64_t count = args.first.columns;
  std::vector<float> x(count);
  std::vector<float> y(count);
  for (std::int64_t row = begin; row < end; ++row) {
    load_row(args.first, row, x.data());
    if (args.second) load_row(args.second, args.second.rows == 1 ? 0 : row, y.data());
    if (args.operation == Operation::silu) apply_silu(x.data(), count);
    if (args.operation == Operation::exact_gelu) {
      for (float& value : x) value *= (1 + std::erf(value / std::numbers::sqrt2_v<float>)) / 2;
    }
    if (args.operation == Operation::tanh_gelu) {
      for (float& value : x) value = tanh_gelu(value);
    }
    if (args.operation == Operation::quick_gelu) {
      for (float& value : x) value = silu(kQuickGeluSlope * value) / kQuickGeluSlope;
    }
    if (args.operation == Operation::add) add(x.data(), y.data(), count);
    if (args.operation == Operation::multiply) multiply(x.data(), y.data(), count);
    store_row(x.data(), args.output, row);
  }
}

void softmax_rows(const Softmax& args, std::int64_t begin, std::int64_t end) {
  const std::int64_t count = args.logits.columns;
  std::vector<float> values(count);
  float* x = values.data();
  for (std::int64_t row = begin; row < end; ++row) {
    load_row(args.logits, row, x);
    if (args.distance_bias != nullptr) add(x, args.distance_bias - row, count);
    const float largest = *std::max_element(x, x + count);
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (std::int64_t i = 0; i < count; ++i) {
      x[i] = exp2_fast((x[i] - largest) * kLog2E);
      sum += x[i];
    }
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) x[i] /= sum;
    store_row(x, args.output, row);
  }
}

void resample_rows(const Resample& args, std::int64_t begin, std::int64_t end) {
  const std::int64_t count = args.output.columns;
  std::vector<float> x(count);
  std::vector<float> modulation(2 * count);
  const auto apply = [&](const float* affine) {
    multiply(x.data(), affine, count);
    add(x.data(), affine + count, count);
  };
  for (std::int64_t pixel = begin; pixel < end; ++pixel) {
    const Resample::Source source = args.source_of(static_cast<int>(pixel));
    if (source.pixel < 0) {
      std::ranges::fill(x, 0.0F);
    } else {
      load_row(args.input.column_range(source.first_column, count), source.pixel, x.data());
      if (args.affine != nullptr) apply(args.affine);
      if (args.modulation) {
        load_row(args.modulation, source.modulation_pixel, modulation.data());
        apply(modulation.data());
      }
      if (args.silu) apply_silu(x.data(), count);
    }
    store_row(x.data(), args.output, pixel);
  }
}

HWY_INLINE void rotate(float* x, const float* rotation, int count) {
#pragma omp simd
  for (int i = 0; i < count; i += 2) {
    const float even = x[i];
    const float odd = x[i + 1];
    x[i] = even * rotation[i] - odd * rotation[i + 1];
    x[i + 1] = even * rotation[i + 1] + odd * rotation[i];
  }
}

HWY_INLINE void rotate_halves(float* x, const float* rotation, int distance) {
#pragma omp simd
  for (std::ptrdiff_t i = 0; i < distance; ++i) {
    const float first = x[i];
    const float second = x[i + distance];
    x[i] = first * rotation[2 * i] - second * rotation[2 * i + 1];
    x[i + distance] = first * rotation[2 * i + 1] + second * rotation[2 * i];
  }
}

void pack_rows(const PackTiles& args, std::int64_t begin, std::int64_t end) {
  const std::int64_t count = args.input.columns;
  const int head_size = args.tiles.head_size;
  const std::int64_t heads = count / head_size;
  std::vector<float> x(count);
  for (std::int64_t row = begin; row < end; ++row) {
    load_row(args.input, row, x.data());
    const HeadNorm& norm = args.norm;
    const std::int64_t span = norm.is_per_head ? head_size : count;
    for (std::int64_t first = 0; norm.weight != nullptr && first < count; first += span) {
      if (norm.bias != nullptr) center(&x[first], span);
      scale_to_unit_rms(&x[first], span, norm.weight, norm.epsilon);
      if (norm.bias != nullptr) add(&x[first], norm.bias, span);
    }
    const std::int32_t* destinations =
        args.destinations + row / args.tiles.block_size * args.destination_stride;
    for (std::int64_t head = 0; head < heads; ++head) {
      float* part = x.data() + head * head_size;
      if (args.pair_distance > 0) {
        rotate_halves(part, args.rotation + row * head_size, args.pair_distance);
      } else if (args.rotation != nullptr) {
        rotate(part, args.rotation + row * head_size, head_size);
      }
      store_row(part, args.tiles.tile(destinations[head] + args.destination_offset),
                row % args.tiles.block_size);
    }
  }
}

}  // namespace
}  // namespace sparsp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparsp::kernels::cpu {
namespace {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(elementwise_rows);
HWY_EXPORT(softmax_rows);
HWY_EXPORT(pack_rows);
HWY_EXPORT(resample_rows);

template <typename Args>
void share_rows(void (*kernel)(const Args&, std::int64_t, std::int64_t), const Args& args,
                std::int64_t rows) {
#pragma omp parallel if (rows > 16)
  {
    const std::int64_t thread = omp_get_thread_num();
    const std::int64_t threads = omp_get_num_threads();
    kernel(args, rows * thread / threads, rows * (thread + 1) / threads);
  }
}

void merge_row(const MergeTiles& args, const MergeTask& task, int row, float* sum, float* part) {
  const TileArray& tiles = args.tiles;
  const std::int32_t* parts = args.parts + task.first_part;
  if (task.part_count == 1) {
    load_row(tiles.tile(parts[0]), row, sum);
    return;
  }
  const auto log_sum = [&](int index) {
    return tiles.log_sums[std::int64_t{parts[index]} * tiles.block_size + row];
  };
  // Starting above -infinity keeps a row without any key from becoming exp(-inf - -inf).
  float largest = std::numeric_limits<float>::lowest();
  for (int i = 0; i < task.part_count; ++i) largest = std::max(largest, log_sum(i));
  std::fill_n(sum, tiles.head_size, 0.0F);
  float total = 0;
  for (int i = 0; i < task.part_count; ++i) {
    const float weight = std::exp2(log_sum(i) - largest);
    load_row(tiles.tile(parts[i]), row, part);
    for (int c = 0; c < tiles.head_size; ++c) sum[c] += weight * part[c];
    total += weight;
  }
  for (int c = 0; total > 0 && c < tiles.head_size; ++c) sum[c] /= total;
}

}  // namespace

void normalize(const Normalize& args) {
  share_rows(HWY_DYNAMIC_DISPATCH(normalize_rows), args, args.input.rows);
}

void elementwise(const Elementwise& args) {
  share_rows(HWY_DYNAMIC_DISPATCH(elementwise_rows), args, args.first.rows);
}

void softmax(const Softmax& args) {
  share_rows(HWY_DYNAMIC_DISPATCH(softmax_rows), args, args.logits.rows);
}

void pack_tiles(const PackTiles& args) {
  share_rows(HWY_DYNAMIC_DISPATCH(pack_rows), args, args.input.rows);
}

void resample(const Resample& args) {
  share_rows(HWY_DYNAMIC_DISPATCH(resample_rows), args, args.output.rows);
}

void measure_groups(const MeasureGroups& args) {
  const std::int64_t channels = args.input.columns;
  const int parts = args.parts();
#pragma omp parallel for
  for (std::int64_t part = 0; part < parts; ++part) {
    double* sums = args.workspace + 2 * part * channels;
    std::fill_n(sums, 2 * channels, 0.0);
    std::vector<float> x(channels);
    for (std::int64_t row = args.input.rows * part / parts;
         row < args.input.rows * (part + 1) / parts; ++row) {
      load_row(args.input, row, x.data());
      for (std::int64_t c = 0; c < channels; ++c) {
        sums[c] += x[c];
        sums[channels + c] += double{x[c]} * x[c];
      }
    }
  }
  const std::int64_t size = channels / args.groups;
  for (std::int64_t first = 0; first < channels; first += size) {
    std::array<double, 2> totals{};
    for (std::int64_t row = 0; row < std::int64_t{2} * parts; ++row) {
      for (std::int64_t c = first; c < first + size; ++c)
        totals[row % 2] += args.workspace[row * channels + c];
    }
    for (std::int64_t c = first; c < first + size; ++c) args.finish(c, totals[0], totals[1]);
  }
}

void flag_non_finite(const FlagNonFinite& args) {
  std::vector<float> values(args.input.columns);
  for (std::int64_t row = 0; row < args.input.rows && args.place < *args.earliest; ++row) {
    load_row(args.input, row, values.data());
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
      *args.earliest = args.place;
  }
}

void to_rgb(const Matrix& input, std::uint8_t* rgb) {
  const Matrix colours = input.column_range(0, 3);
#pragma omp parallel for
  for (std::int64_t pixel = 0; pixel < input.rows; ++pixel) {
    std::array<float, 3> values{};
    load_row(colours, pixel, values.data());
    for (int c = 0; c < 3; ++c) {
      const float level = std::fmin(std::fmax(values[c] * 127.5F + 128.0F, 0.0F), 255.0F);
      rgb[pixel * 3 + c] = static_cast<std::uint8_t>(level);
    }
  }
}

void merge_tiles(const MergeTiles& args) {
  const TileArray& tiles = args.tiles;
#pragma omp parallel for
  for (int index = 0; index < args.task_count; ++index) {
    const MergeTask& task = args.tasks[index];
    const Matrix output =
        args.output.column_range(std::int64_t{task.head} * tiles.head_size, tiles.head_size);
    std::vector<float> sum(tiles.head_size);
    std::vector<float> part(tiles.head_size);
    for (int row = 0; row < tiles.block_size; ++row) {
      merge_row(args, task, row, sum.data(), part.data());
      store_row(sum.data(), output, std::int64_t{task.output_block} * tiles.block_size + row);
    }
  }
}

}  // namespace sparsp::kernels::cpu
#endif
