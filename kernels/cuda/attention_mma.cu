#include "kernels/cuda/attention.hpp"
#include "kernels/cuda/runtime.hpp"
#include "kernels/cuda/shared_rows.cuh"

namespace sparsp::kernels::cuda {
namespace {

using Element = __nv_bfloat16;
constexpr int kWarps = 4;

/// Rows that the whole thread block fetches, and reads with ldmatrix.
template <int Rows, int HeadSize>
struct FetchedRows : SharedRows<HeadSize> {
  using SharedRows<HeadSize>::address;
  using SharedRows<HeadSize>::kPieces;
  using SharedRows<HeadSize>::kRowBytes;
  static constexpr unsigned kBytes = Rows * kRowBytes;

  /// Starts a copy of contiguous rows, shared among the whole thread block.
  __device__ void fetch(const Element* rows) const {
    constexpr int kRowsAtOnce = kWarps * 32 / kPieces;
    const unsigned to = address(threadIdx.x / kPieces, threadIdx.x % kPieces);
    const Element* from = rows + threadIdx.x * 8;
#pragma unroll
    for (int row = 0; row < Rows; row += kRowsAtOnce) {
      asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to + row * kRowBytes),
                   "l"(from + row * HeadSize));
    }
  }

  /// Moves a lane's address by whole 16x16 squares, with constants that fold into the instruction.
  /// Needs `base` aligned to 128 bytes.
  __device__ static unsigned shifted(unsigned address, int down, int across) {
    return (address ^ ((across & 3) << 5)) + (across / 4) * 128 + down * 16 * kRowBytes;
  }
};

__device__ inline void await_fetches() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

__device__ inline void load_square(unsigned (&to)[4], unsigned address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address));
}

__device__ inline void load_square_transposed(unsigned (&to)[4], unsigned address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address));
}

/// One thread block a task, taking `Keys` keys at a time. Values arrive during the first product
/// and the next keys during the second, so each needs only one buffer.
template <int HeadSize, int BlockSize, int Keys>
class TaskRunner {
 public:
  using QueryRows = FetchedRows<BlockSize, HeadSize>;
  using KeyRows = FetchedRows<Keys, HeadSize>;
  using ValueRows = KeyRows;
  static constexpr unsigned kSharedBytes = QueryRows::kBytes + KeyRows::kBytes + ValueRows::kBytes;

  __device__ TaskRunner(const SparseAttention& args, unsigned shared)
      : args_(args),
        queries_{{shared}},
        keys_{{shared + QueryRows::kBytes}},
        values_{{shared + QueryRows::kBytes + KeyRows::kBytes}} {}

  __device__ void run() {
    const AttentionTask task = args_.tasks[blockIdx.x];
    queries_.fetch(tile(args_.tiles.data, task.query_tile));
    KeyCursor cursor(args_, task);
    KeyBlock block = cursor.next(args_);
    if (block.length > 0) keys_.fetch(tile(args_.key_tiles, block.tile));
    KeyBlock following = cursor.next(args_);
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
      result_[s].clear();
      if (task.resume_tile >= 0) {
        softmax_[s].resume(args_.tiles, std::int64_t{task.resume_tile} * BlockSize + first_row(s),
                           result_[s]);
      }
    }

    for (int first = 0; block.length > 0;) {
      await_fetches();
      values_.fetch(tile(args_.key_tiles, block.tile + 1) + first * HeadSize);
      Accumulator<Keys> products[kStrips];
      multiply_keys(products);
      const int length = block.length - first;
      if (length < Keys || (length == Keys && block.last_key_copies > 1)) {
#pragma unroll
        for (auto& strip : products) Softmax::mask_tail(strip, length, block.last_key_copies);
      }
      first += Keys;
      if (length <= Keys) {
        first = 0;
        block = following;
        following = cursor.next(args_);
      }
      await_fetches();
      if (block.length > 0) keys_.fetch(tile(args_.key_tiles, block.tile) + first * HeadSize);
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
        float rescale[2];
        if (softmax_[s].weigh(products[s], rescale)) result_[s].scale_rows(rescale);
      }
      multiply_values(products);
    }
    await_fetches();
    const AttentionTask finished = args_.tasks[blockIdx.x];  // read again, to spare registers
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
      write_strip<HeadSize>(args_, finished, first_row(s), softmax_[s], result_[s],
                            {queries_.base});
    }
  }

 private:
  using Softmax = OnlineSoftmax<HeadSize>;
  static constexpr int kStrips = BlockSize / (16 * kWarps);  // of 16 queries, for each warp

  __device__ static const Element* tile(const void* tiles, int index) {
    return static_cast<const Element*>(tiles) + std::int64_t{index} * (BlockSize * HeadSize);
  }
  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ static int first_row(int strip) { return (threadIdx.x / 32 * kStrips + strip) * 16; }

  __device__ void multiply_keys(Accumulator<Keys> (&products)[kStrips]) const {
    const unsigned query = queries_.address(first_row(0) + lane() % 16, lane() / 16);
    const unsigned key = keys_.address(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2);
#pragma unroll
    for (auto& strip : products) strip.clear();
#pragma unroll
    for (int depth = 0; depth < HeadSize / 16; ++depth) {
      unsigned a[kStrips][4];
#pragma unroll
      for (int s = 0; s < kStrips; ++s) load_square(a[s], QueryRows::shifted(query, s, depth));
#pragma unroll
      for (int across = 0; across < Keys / 16; ++across) {
        unsigned b[4];
        load_square(b, KeyRows::shifted(key, across, depth));
#pragma unroll
        for (int s = 0; s < kStrips; ++s) multiply(products[s], across, a[s], b);
      }
    }
  }

  __device__ void multiply_values(const Accumulator<Keys> (&weights)[kStrips]) {
    const unsigned value = values_.address(lane() % 16, lane() / 16);
#pragma unroll
    for (int depth = 0; depth < Keys / 16; ++depth) {
      unsigned a[kStrips][4];
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
#pragma unroll
        for (int i = 0; i < 4; ++i) a[s][i] = weights[s].packed(2 * depth + i / 2, i % 2);
      }
#pragma unroll
      for (int across = 0; across < HeadSize / 16; ++across) {
        unsigned b[4];
        load_square_transposed(b, ValueRows::shifted(value, depth, across));
#pragma unroll
        for (int s = 0; s < kStrips; ++s) multiply(result_[s], across, a[s], b);
      }
    }
  }

  const SparseAttention& args_;
  QueryRows queries_;
  KeyRows keys_;
  ValueRows values_;
  Accumulator<HeadSize> result_[kStrips];
  Softmax softmax_[kStrips];
};

template <int HeadSize, int BlockSize, int Keys>
__global__ void __launch_bounds__(kWarps * 32, 2)
    attend_mma_kernel(const __grid_constant__ SparseAttention args) {
  extern __shared__ __align__(128) unsigned char shared[];
  TaskRunner<HeadSize, BlockSize, Keys>(args, __cvta_generic_to_shared(shared)).run();
}

template <int HeadSize, int BlockSize, int Keys = 64>
void launch(const SparseAttention& args, cudaStream_t stream) {
  constexpr unsigned kBytes = TaskRunner<HeadSize, BlockSize, Keys>::kSharedBytes;
  const auto kernel = attend_mma_kernel<HeadSize, BlockSize, Keys>;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes),
        "reserving shared memory for attention");
  kernel<<<args.task_count, kWarps * 32, kBytes, stream>>>(args);
  check(cudaGetLastError(), "starting the attention kernel");
}

}  // namespace

void attend_mma(const SparseAttention& args, cudaStream_t stream) {
  const bool small_blocks = args.tiles.block_size == 64;
  if (args.tiles.head_size == 64) {
    small_blocks ? launch<64, 64>(args, stream) : launch<64, 128>(args, stream);
  } else {
    // With 32 keys at a time nothing spills, and two thread blocks share a GeForce's 100 KiB.
    small_blocks ? launch<128, 64>(args, stream) : launch<128, 128, 32>(args, stream);
  }
}

}  // namespace sparsp::kernels::cuda
