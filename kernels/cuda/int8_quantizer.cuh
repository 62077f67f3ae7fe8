#pragma once

#include "kernels/cuda/hadamard.cuh"
#include "kernels/cuda/int8_rounding.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/int8_tiles.hpp"

namespace sparsp::kernels::cuda {

/// Makes one 8-bit tile from rows that a thread block of kTileThreads holds in registers. A thread
/// holds kWide channels of kRows consecutive rows, and a row's chunks lie in neighbouring lanes.
template <int HeadSize, int BlockSize>
class TileQuantizer {
 public:
  static constexpr int kRows = 8;
  static constexpr int kLanes = HeadSize / kWide;
  static constexpr int kTileThreads = BlockSize / kRows * kLanes;
  using Rows = Chunk<kWide>[kRows];

  struct Shared {
    /// Padded by 16 bytes in 128, which spreads the scattered writes over the banks.
    uint4 tile[Int8TileFormat{BlockSize, HeadSize}.tile_bytes() / 16 * 9 / 8];
    float of_warp[kTileThreads / 32][HeadSize];
  };

  __device__ static int first_row() { return threadIdx.x / kLanes * kRows; }
  __device__ static int first_channel() { return threadIdx.x % kLanes * kWide; }

  __device__ TileQuantizer(const PackInt8Tiles& args, int block, int head, Shared& shared)
      : args_(args), block_(block), head_(head), length_(args.length(block)), shared_(shared) {}

  /// Writes the tile and its moments. All threads call.
  __device__ void quantize(Rows& rows) const {
    if (length_ < BlockSize) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (!is_real(row)) rows[row] = {};
      }
    }
    constexpr int kWords = (format().tile_bytes() - format().trailer()) / 4;
    for (int word = threadIdx.x; word < kWords; word += kTileThreads)
      staged<float>(format().trailer() + 4 * word) = 0;
    __syncthreads();

    Chunk<kWide> mean{};
    const TileRole role = args_.role;
    if (role == TileRole::key || args_.means.data != nullptr || args_.variances.data != nullptr)
      mean = measure_moments(rows);
    if (role == TileRole::query) {
      stage_queries(rows);
    } else if (role == TileRole::key) {
      stage_keys(rows, mean);
    } else {
      stage_values(rows);
    }
    __syncthreads();

    auto* tile = reinterpret_cast<uint4*>(args_.tile(block_, head_));
    for (int piece = threadIdx.x; piece < format().tile_bytes() / 16; piece += kTileThreads)
      tile[piece] = staged<uint4>(16 * piece);
  }

 private:
  static constexpr float kRotationScale = hadamard_scale(HeadSize);

  SPARSP_HOST_DEVICE static constexpr Int8TileFormat format() { return {BlockSize, HeadSize}; }

  __device__ bool is_real(int row) const { return first_row() + row < length_; }

  template <typename Value>
  __device__ Value& staged(int offset) const {
    return *reinterpret_cast<Value*>(reinterpret_cast<char*>(shared_.tile) + offset +
                                     offset / 128 * 16);
  }

  /// Combines term(row, channel) down the whole block, for each of this thread's channels.
  template <typename Term, typename Combine>
  __device__ Chunk<kWide> reduce_rows(Term term, Combine combine) const {
    Chunk<kWide> all;
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      all[i] = term(0, i);
#pragma unroll
      for (int row = 1; row < kRows; ++row) all[i] = combine(all[i], term(row, i));
#pragma unroll
      for (int distance = kLanes; distance < 32; distance *= 2)
        all[i] = combine(all[i], __shfl_xor_sync(kWholeWarp, all[i], distance));
    }
    __syncthreads();
    if (threadIdx.x % 32 < kLanes) store(all, &shared_.of_warp[threadIdx.x / 32][first_channel()]);
    __syncthreads();
    all = load<kWide>(&shared_.of_warp[0][first_channel()]);
#pragma unroll
    for (int warp = 1; warp < kTileThreads / 32; ++warp) {
      const auto other = load<kWide>(&shared_.of_warp[warp][first_channel()]);
#pragma unroll
      for (int i = 0; i < kWide; ++i) all[i] = combine(all[i], other[i]);
    }
    return all;
  }

  template <typename Term>
  __device__ Chunk<kWide> average_rows(Term term, const Matrix& output) const {
    Chunk<kWide> mean = reduce_rows(term, Sum());
    const float share = __frcp_rn(static_cast<float>(length_));
#pragma unroll
    for (int i = 0; i < kWide; ++i) mean[i] *= share;
    if (output.data != nullptr && first_row() == 0)
      store(mean, output, block_, head_ * HeadSize + first_channel());
    return mean;
  }

  /// Returns the mean.
  __device__ Chunk<kWide> measure_moments(const Rows& rows) const {
    const auto mean = average_rows([&](int row, int i) { return rows[row][i]; }, args_.means);
    const auto square = [&](int row, int i) {
      const float deviation = is_real(row) ? rows[row][i] - mean[i] : 0;
      return deviation * deviation;
    };
    if (args_.variances.data != nullptr) average_rows(square, args_.variances);
    return mean;
  }

  __device__ void stage_queries(Rows& rows) const {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int token = first_row() + row;
      hadamard_rotate<HeadSize>(rows[row]);
      const float step =
          int8_step(reduce(largest_magnitude(rows[row]), kLanes, LargestMagnitude()));
      const uint2 bytes = round_to_steps(rows[row], step);
      staged<unsigned>(format().element(TileRole::query, token, first_channel())) = bytes.x;
      staged<unsigned>(format().element(TileRole::query, token, first_channel() + 4)) = bytes.y;
      if (first_channel() == 0)
        staged<float>(format().scale(TileRole::query, token, 0)) = step * kRotationScale;
    }
  }

  __device__ void stage_keys(Rows& rows, Chunk<kWide> mean) const {
    hadamard_rotate<HeadSize>(mean);
    const float mean_step = int8_step(reduce(largest_magnitude(mean), kLanes, LargestMagnitude()));
    const uint2 mean_bytes = round_to_steps(mean, mean_step);
    if (first_row() == 0) staged<uint2>(format().key_mean(first_channel())) = mean_bytes;
    if (threadIdx.x == 0) staged<float>(format().key_mean_scale()) = mean_step * kRotationScale;
    // Taking off the mean as it was rounded leaves no error of its own.
#pragma unroll
    for (int i = 0; i < kWide; ++i)
      mean[i] = static_cast<std::int8_t>((i < 4 ? mean_bytes.x : mean_bytes.y) >> 8 * (i % 4));

    float largest = 0;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      hadamard_rotate<HeadSize>(rows[row]);
      const float weight = is_real(row) ? -mean_step : 0;
#pragma unroll
      for (int i = 0; i < kWide; ++i) rows[row][i] = fmaf(mean[i], weight, rows[row][i]);
      largest = largest_magnitude(rows[row], largest);
    }
    constexpr int kGroupLanes = Int8TileFormat::kKeyGroup / kRows * kLanes;
    const float step = int8_step(reduce(largest, kGroupLanes, LargestMagnitude()));
    if (threadIdx.x % kGroupLanes == 0)
      staged<float>(format().scale(TileRole::key, first_row(), 0)) = step * kRotationScale;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      staged<uint2>(format().element(TileRole::key, first_row() + row, first_channel())) =
          round_to_steps(rows[row], step);
    }
  }

  __device__ void stage_values(const Rows& rows) const {
    static_assert(kRows == kWide);
    const auto largest =
        reduce_rows([&](int row, int i) { return rows[row][i]; }, LargestMagnitude());
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      const int channel = first_channel() + i;
      const float step = int8_step(largest[i]);
      Chunk<kRows> column;
#pragma unroll
      for (int row = 0; row < kRows; ++row) column[row] = rows[row][i];
      const uint2 bytes = round_to_steps(column, step);
      staged<unsigned>(format().element(TileRole::value, first_row(), channel)) = bytes.x;
      staged<unsigned>(format().element(TileRole::value, first_row() + 4, channel)) = bytes.y;
      if (first_row() == 0) staged<float>(format().scale(TileRole::value, 0, channel)) = step;
    }
  }

  const PackInt8Tiles& args_;
  int block_;
  int head_;
  int length_;
  Shared& shared_;
};

}  // namespace sparsp::kernels::cuda
