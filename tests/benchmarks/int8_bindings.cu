// What int8_kernels.py calls through ctypes. Everything runs on the default stream, as PyTorch
// does, and a variant of -1 is wgmma.

#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/int8_mma.cuh"
#include "kernels/cuda/runtime.hpp"

using namespace sparsp::kernels;

namespace {

using Size = std::int64_t;

constexpr int kSide = 128;
constexpr Int8TileFormat kFormat{kSide, kSide};
constexpr int kBareThreads = 256;

/// A warp's share of a product of 64 by 32, again and again.
__global__ void bare_mma_kernel(const uint4* operands, int rounds, int* output) {
  uint4 fragments[6];
  for (int i = 0; i < 6; ++i) fragments[i] = operands[threadIdx.x + kBareThreads * i];
  int sums[16][4] = {};
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const uint4& right = fragments[4 + i / 2 % 2];
      cuda::multiply_bytes(sums[i], fragments[i / 4], i % 2 == 0 ? right.x : right.z,
                           i % 2 == 0 ? right.y : right.w);
    }
  }
  int all = 0;
  for (const auto& group : sums) all ^= group[0];
  if (all == rounds) *output = all;
}

int multiprocessors() { return cuda::current_device_attribute(cudaDevAttrMultiProcessorCount); }

Matrix bf16(void* data, Size rows, Size columns) {
  return {.data = data, .type = DType::bf16, .rows = rows, .columns = columns};
}

Int8Rows rotated(std::int8_t* values, float* scales, Size rows, Size columns) {
  return {.values = values,
          .scales = scales,
          .rows = rows,
          .columns = columns,
          .rotation = ConvRot::group_256};
}

}  // namespace

extern "C" {

int tile_bytes() { return kFormat.tile_bytes(); }
int attention_variants() { return cuda::kInt8AttentionVariants; }
int matmul_variants() { return cuda::kInt8MatmulVariants; }
int fastest_attention() {
  return cuda::fastest_int8_attention(kFormat, nullptr, multiprocessors());
}
int fastest_matmul() { return cuda::fastest_int8_matmul(nullptr, multiprocessors()); }

/// Each round of a thread block is 2^20 operations.
void bare_mma(const uint4* operands, Size blocks, Size rounds, int* output) {
  bare_mma_kernel<<<blocks, kBareThreads>>>(operands, rounds, output);
}

void pack(void* input, Size blocks, Size heads, Size role, void* tiles, const int* destinations,
          const int* lengths, const float* norm, const float* rotation, float* workspace) {
  cuda::pack_int8_tiles({.input = bf16(input, blocks * kSide, heads * kSide),
                         .role = static_cast<TileRole>(role),
                         .format = kFormat,
                         .tiles = tiles,
                         .destinations = destinations,
                         .lengths = lengths,
                         .norm = {norm, 1e-6F},
                         .rotation = rotation,
                         .workspace = workspace},
                        nullptr);
}

void attend(const void* queries, const void* key_tiles, void* output, Size blocks, Size heads,
            const AttentionTask* tasks, const KeyBlock* keys, const std::uint64_t* mask,
            const std::uint64_t* filter, unsigned* tickets, Size variant) {
  const SparseAttention sparse{
      .tiles = {.type = DType::bf16, .block_size = kSide, .head_size = kSide},
      .key_tiles = key_tiles,
      .output = bf16(output, blocks * kSide, heads * kSide),
      .tasks = tasks,
      .task_count = static_cast<int>(blocks * heads),
      .keys = keys,
      .key_blocks = static_cast<int>(blocks),
      .mask = mask,
      .filters = filter,
      .row_words = static_cast<int>(blocks + 63) / 64};
  if (variant < 0) {
    cuda::attend_int8_wgmma({queries, sparse}, tickets, multiprocessors(), nullptr);
  } else {
    cuda::attend_int8({queries, sparse}, nullptr, variant);
  }
}

void quantize(void* input, std::int8_t* values, float* scales, Size rows, Size columns, Size gelu) {
  cuda::quantize_rows({bf16(input, rows, columns), rotated(values, scales, rows, columns),
                       gelu != 0 ? 0 : INT32_MAX},
                      nullptr);
}

/// `vector` serves as the weight, the bias and the gate.
void normalize(void* input, void* update, const float* vector, std::int8_t* values, float* scales,
               Size rows, Size columns) {
  cuda::normalize_int8({.input = bf16(input, rows, columns),
                        .output = {},
                        .weight = vector,
                        .bias = vector,
                        .epsilon = 1e-6F,
                        .subtract_mean = true,
                        .update = bf16(update, rows, columns),
                        .gate = vector},
                       rotated(values, scales, rows, columns), nullptr);
}

void matmul(std::int8_t* input, float* input_scales, std::int8_t* weight, float* weight_scales,
            void* bias, void* output, Size rows, Size inputs, Size outputs, Size variant) {
  const Int8Matmul args{.input = rotated(input, input_scales, rows, inputs),
                        .weight = rotated(weight, weight_scales, outputs, inputs),
                        .output = bf16(output, rows, outputs),
                        .bias = bf16(bias, 1, outputs)};
  if (variant < 0) {
    cuda::matmul_int8_wgmma(args, multiprocessors(), nullptr);
  } else {
    cuda::matmul_int8(args, multiprocessors(), nullptr, variant);
  }
}
}
