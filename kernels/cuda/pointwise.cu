#include <cfloat>

#include "kernels/cuda/chunk.cuh"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

/// The chunk of `shape` that this thread looks after.
template <int Width>
struct Position {
  __device__ explicit Position(const Matrix& shape) {
    // 32-bit division is several times faster, and a launch never has 2^32 chunks.
    const unsigned chunk = blockIdx.x * kThreads + threadIdx.x;
    const auto chunks_per_row = static_cast<unsigned>(shape.columns / Width);
    row = chunk / chunks_per_row;
    column = static_cast<int>(chunk % chunks_per_row) * Width;
    inside = row < shape.rows;
  }

  unsigned row;
  int column;
  bool inside;
};

template <int Width>
__global__ void elementwise_kernel(Elementwise args) {
  const Position<Width> at(args.first);
  if (!at.inside) return;
  auto x = load<Width>(args.first, at.row, at.column);
  Chunk<Width> y{};
  if (args.second.data != nullptr) {
    y = load<Width>(args.second, args.second.rows == 1 ? 0 : at.row, at.column);
  }
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (args.operation == Operation::silu) x[i] = silu(x[i]);
    if (args.operation == Operation::exact_gelu) x[i] *= normcdff(x[i]);
    if (args.operation == Operation::tanh_gelu) x[i] = tanh_gelu(x[i]);
    if (args.operation == Operation::quick_gelu)
      x[i] = silu(kQuickGeluSlope * x[i]) / kQuickGeluSlope;
    if (args.operation == Operation::add) x[i] += y[i];
    if (args.operation == Operation::multiply) x[i] *= y[i];
  }
  store(x, args.output, at.row, at.column);
}

template <int Width>
__device__ void apply_affine(Chunk<Width>& x, const Chunk<Width>& scale,
                             const Chunk<Width>& shift) {
#pragma unroll
  for (int i = 0; i < Width; ++i) x[i] = x[i] * scale[i] + shift[i];
}

template <int Width>
__global__ void resample_kernel(Resample args) {
  const Position<Width> at(args.output);
  if (!at.inside) return;
  const Resample::Source source = args.source_of(static_cast<int>(at.row));
  const int shift_column = static_cast<int>(args.output.columns) + at.column;
  Chunk<Width> x{};
  if (source.pixel >= 0) {
    x = load<Width>(args.input, source.pixel, source.first_column + at.column);
    if (args.affine != nullptr)
      apply_affine(x, load<Width>(args.affine + at.column),
                   load<Width>(args.affine + shift_column));
    if (args.modulation.data != nullptr) {
      apply_affine(x, load<Width>(args.modulation, source.modulation_pixel, at.column),
                   load<Width>(args.modulation, source.modulation_pixel, shift_column));
    }
#pragma unroll
    for (int i = 0; i < Width; ++i) x[i] = args.silu ? silu(x[i]) : x[i];
  }
  store(x, args.output, at.row, at.column);
}

template <int Width>
__global__ void flag_non_finite_kernel(FlagNonFinite args) {
  const Position<Width> at(args.input);
  if (!at.inside) return;
  const auto x = load<Width>(args.input, at.row, at.column);
  bool is_finite = true;
#pragma unroll
  for (int i = 0; i < Width; ++i) is_finite = is_finite && isfinite(x[i]);
  // Once one value is a NaN, most are, and their atomics would all queue for one address.
  if (!is_finite && args.place < *args.earliest) atomicMin(args.earliest, args.place);
}

__global__ void to_rgb_kernel(Matrix colours, std::uint8_t* rgb) {
  const Position<1> at(colours);
  if (!at.inside) return;
  const float level = load<1>(colours, at.row, at.column)[0] * 127.5F + 128;
  rgb[std::int64_t{at.row} * 3 + at.column] =
      static_cast<std::uint8_t>(fminf(fmaxf(level, 0), 255));
}

__global__ void add_alpha_kernel(const uchar3* rgb, std::int64_t pixels, uchar4* rgba) {
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  if (index < pixels) rgba[index] = {rgb[index].x, rgb[index].y, rgb[index].z, 255};
}

__global__ void merge_kernel(MergeTiles args) {
  const MergeTask task = args.tasks[blockIdx.x];
  const TileArray& tiles = args.tiles;
  const std::int32_t* parts = args.parts + task.first_part;
  const int chunks_per_row = tiles.head_size / kWide;
  for (int chunk = threadIdx.x; chunk < tiles.block_size * chunks_per_row; chunk += kThreads) {
    const int row = chunk / chunks_per_row;
    const int column = chunk % chunks_per_row * kWide;
    const auto row_in = [&](int part) {
      return std::int64_t{parts[part]} * tiles.block_size + row;
    };
    const auto log_sum = [&](int part) {
      return task.part_count == 1 ? 0.0F : tiles.log_sums[row_in(part)];
    };
    // Starting above -infinity keeps a row without any key from becoming exp(-inf - -inf).
    float largest = -FLT_MAX;
    for (int part = 0; part < task.part_count; ++part) largest = fmaxf(largest, log_sum(part));
    Chunk<kWide> sum{};
    float total = 0;
    for (int part = 0; part < task.part_count; ++part) {
      const float weight = exp2f(log_sum(part) - largest);
      const auto values =
          load<kWide>(tiles.data, tiles.type, row_in(part) * tiles.head_size + column);
#pragma unroll
      for (int i = 0; i < kWide; ++i) sum[i] += weight * values[i];
      total += weight;
    }
    const float scale = total > 0 ? 1 / total : 0;
#pragma unroll
    for (int i = 0; i < kWide; ++i) sum[i] *= scale;
    store(sum, args.output, std::int64_t{task.output_block} * tiles.block_size + row,
          task.head * tiles.head_size + column);
  }
}

template <typename... Args>
void launch_over(const Matrix& shape, int width, void (*kernel)(Args...), cudaStream_t stream,
                 std::type_identity_t<Args>... args) {
  if (shape.rows == 0) return;
  kernel<<<blocks_for(shape.rows * shape.columns / width), kThreads, 0, stream>>>(args...);
  check(cudaGetLastError(), "starting an element-wise kernel");
}

}  // namespace

void elementwise(const Elementwise& args, cudaStream_t stream) {
  const bool wide = are_wide({args.first, args.second, args.output});
  launch_over(args.first, wide ? kWide : 1,
              wide ? elementwise_kernel<kWide> : elementwise_kernel<1>, stream, args);
}

void resample(const Resample& args, cudaStream_t stream) {
  const bool wide = are_wide({args.input, args.output, args.modulation});
  launch_over(args.output, wide ? kWide : 1, wide ? resample_kernel<kWide> : resample_kernel<1>,
              stream, args);
}

void flag_non_finite(const FlagNonFinite& args, cudaStream_t stream) {
  const bool wide = are_wide({args.input});
  launch_over(args.input, wide ? kWide : 1,
              wide ? flag_non_finite_kernel<kWide> : flag_non_finite_kernel<1>, stream, args);
}

void to_rgb(const Matrix& input, std::uint8_t* rgb, cudaStream_t stream) {
  const Matrix colours = input.column_range(0, 3);
  launch_over(colours, 1, to_rgb_kernel, stream, colours, rgb);
}

void add_alpha(const void* rgb, std::int64_t pixels, void* rgba, cudaStream_t stream) {
  launch_over({nullptr, {}, pixels, 1}, 1, add_alpha_kernel, stream,
              static_cast<const uchar3*>(rgb), pixels, static_cast<uchar4*>(rgba));
}

void merge_tiles(const MergeTiles& args, cudaStream_t stream) {
  if (args.task_count == 0) return;
  merge_kernel<<<args.task_count, kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the merge kernel");
}

}  // namespace sparsp::kernels::cuda
