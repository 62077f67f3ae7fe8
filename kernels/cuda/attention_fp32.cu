#include "kernels/cuda/attention.hpp"
#include "kernels/cuda/attention_task.cuh"
#include "kernels/cuda/chunk.cuh"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

constexpr int kWarps = kThreads / 32;

/// One warp a query; each lane holds every 32nd channel.
template <int HeadSize>
__global__ void attend_fp32_kernel(SparseAttention args) {
  constexpr int kChannels = HeadSize / 32;
  const AttentionTask task = args.tasks[blockIdx.x];
  const int block_size = args.tiles.block_size;
  const int lane = threadIdx.x % 32;
  const int row = blockIdx.y * kWarps + threadIdx.x / 32;
  const auto row_in = [&](int tile) { return std::int64_t{tile} * block_size + row; };
  const float* tiles = static_cast<const float*>(args.tiles.data) + lane;

  float query[kChannels];
  float result[kChannels] = {};
  float largest = kNoLogit;
  float total = 0;
  for (int c = 0; c < kChannels; ++c) {
    query[c] = tiles[row_in(task.query_tile) * HeadSize + 32 * c] * kLog2E * rsqrtf(HeadSize);
  }
  if (task.resume_tile >= 0) {
    largest = fmaxf(args.tiles.log_sums[row_in(task.resume_tile)], kNoLogit);
    total = largest > kNoLogit ? 1 : 0;
    for (int c = 0; c < kChannels; ++c) {
      result[c] = tiles[row_in(task.resume_tile) * HeadSize + 32 * c];
    }
  }
  __syncwarp();

  KeyCursor cursor(args, task);
  for (KeyBlock block = cursor.next(args); block.length > 0; block = cursor.next(args)) {
    const float* key = static_cast<const float*>(args.key_tiles) +
                       std::int64_t{block.tile} * block_size * HeadSize + lane;
    for (int k = 0; k < block.length; ++k, key += HeadSize) {
      float logit = 0;
      for (int c = 0; c < kChannels; ++c) logit += query[c] * key[32 * c];
      for (int d = 16; d > 0; d /= 2) logit += __shfl_xor_sync(kWholeWarp, logit, d);
      if (k == block.length - 1) logit += log2f(block.last_key_copies);
      const float rescale = exp2f(fminf(largest - logit, 0));
      largest = fmaxf(largest, logit);
      const float weight = exp2f(logit - largest);
      total = total * rescale + weight;
      for (int c = 0; c < kChannels; ++c) {
        result[c] = result[c] * rescale + weight * key[block_size * HeadSize + 32 * c];
      }
    }
  }

  const auto output = result_rows<float>(args, task);
  for (int c = 0; c < kChannels; ++c) {
    output.data[row * output.stride + lane + 32 * c] = total == 0 ? 0 : result[c] / total;
  }
  if (task.result_tile >= 0 && lane == 0) {
    args.tiles.log_sums[row_in(task.result_tile)] = largest + log2f(total);
  }
}

}  // namespace

void attend_fp32(const SparseAttention& args, cudaStream_t stream) {
  const dim3 grid(args.task_count, args.tiles.block_size / kWarps);
  const auto kernel = args.tiles.head_size == 64 ? attend_fp32_kernel<64> : attend_fp32_kernel<128>;
  kernel<<<grid, kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the attention kernel");
}

}  // namespace sparsp::kernels::cuda
