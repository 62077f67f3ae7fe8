#include <array>

#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/int8_strip_queries.cuh"
#include "kernels/cuda/int8_strip_result.cuh"
#include "kernels/cuda/key_queue.cuh"
#include "kernels/cuda/runtime.hpp"

// One thread block a task. The variants differ in how they keep the tensor cores busy while other
// warps take exponentials.

namespace sparsp::kernels::cuda {
namespace {

/// What the variants share. Both have a warp for each strip, and the first half of them fetch.
template <int HeadSize, int BlockSize>
struct TaskShape {
  using Queries = StripQueries<HeadSize, BlockSize>;
  using Result = StripResult<HeadSize, BlockSize>;
  using Weights = StripWeights<BlockSize>;
  static constexpr int kWarps = BlockSize / 16;
  static constexpr int kThreads = 32 * kWarps;
  static constexpr int kTileBytes = Int8TileFormat{BlockSize, HeadSize}.tile_bytes();

  /// Read at each use, to spare registers.
  __device__ static const AttentionTask& task(const Int8Attention& args) {
    return args.sparse.tasks[blockIdx.x];
  }

  __device__ static const char* tile(const void* tiles, int index) {
    return static_cast<const char*>(tiles) + std::int64_t{index} * kTileBytes;
  }

  /// Starts a copy of a block's keys or values, unless the block marks the end. Each warp takes a
  /// contiguous part, so that one address serves.
  __device__ static void fetch(const char* shared, const Int8Attention& args, KeyBlock block,
                               TileRole role, bool is_fetcher = true) {
    constexpr int kPart = kTileBytes / (kWarps / 2 * kFragmentBytes) * kFragmentBytes;
    const unsigned to = shared_address(shared);
    const char* from = tile(args.sparse.key_tiles, block.tile + (role == TileRole::value ? 1 : 0));
    const bool is_wanted = is_fetcher && block.length > 0;
    const int first = threadIdx.x / 32 * kPart + lane_id() * 16;
#pragma unroll
    for (int offset = 0; offset < kPart; offset += kFragmentBytes)
      fetch_piece(to + first + offset, from + first + offset, is_wanted);
    const int rest = kPart * (kWarps / 2) + threadIdx.x * 16;
    fetch_piece(to + rest, from + rest, is_wanted && rest < kTileBytes);
  }

  /// Waits for the thread block and its copies. Unlike __syncthreads(), from any place in the code.
  __device__ static void await_stage() {
    asm volatile("cp.async.wait_all; barrier.sync 1, %0;" ::"n"(kThreads) : "memory");
  }
};

/// Half of the warps turn keys into weights, and hand them to the half that multiplies values. With
/// one set of sums each, a warp has room for two strips, which share what it loads. Between two
/// barriers, the weights of block i are made and the keys of i + 1 multiplied, beside the values of
/// i - 1, while the keys of i + 2 and the values of i arrive.
template <int HeadSize, int BlockSize>
struct Specialized {
  using Shape = TaskShape<HeadSize, BlockSize>;
  using Queries = typename Shape::Queries;
  using Result = typename Shape::Result;
  static constexpr int kStrips = 2;

  struct Stage {
    char keys[Shape::kTileBytes];
    char values[Shape::kTileBytes];
    uint4 weights[Shape::kWarps][BlockSize / 32][32];
    float2 largest_logits[Shape::kWarps][8];
  };

  __device__ static void run(const Int8Attention& args, Stage* stages, int warp) {
    if (warp < Shape::kWarps / 2) {
      multiply_values(args, stages, warp * kStrips);
    } else {
      weigh_keys(args, stages, warp * kStrips - Shape::kWarps);
    }
  }

  __device__ static void weigh_keys(const Int8Attention& args, Stage* stages, int first) {
    const char* tile = Shape::tile(args.query_tiles, Shape::task(args).query_tile);
    const Queries queries[kStrips] = {{tile, first}, {tile, first + 1}};
    KeyQueue queue;
    KeyBlock block = queue.next(args.sparse);
    Shape::await_stage();
    for (int turn = 0; block.length > 0; turn ^= 1) {
      Stage& stage = stages[turn];
      typename Queries::Products products[kStrips];
      const typename Queries::KeyTerms terms[kStrips] = {queries[0].key_terms(stage.keys),
                                                         queries[1].key_terms(stage.keys)};
      Queries::multiply_keys(queries, stage.keys, products);
      if (Queries::has_tail(block)) {
#pragma unroll
        for (int s = 0; s < kStrips; ++s) Queries::mask_tail(terms[s], block, products[s]);
      }
      typename Queries::Exponents exponents[kStrips];
#pragma unroll
      for (int s = 0; s < kStrips; ++s)
        exponents[s] = Queries::find_exponents(terms[s], products[s]);
      Shape::await_stage();
      // Its branch keeps ptxas from starting the exponentials before the barrier.
      block = queue.next(args.sparse);
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
        const auto weights = Queries::exponentiate(exponents[s], products[s]);
#pragma unroll
        for (int i = 0; i < BlockSize / 32; ++i)
          stage.weights[first + s][i][lane_id()] = weights.fragments[i];
        if (lane_id() % 4 == 0)
          stage.largest_logits[first + s][lane_id() / 4] = weights.largest_logits;
      }
    }
    Shape::await_stage();
  }

  __device__ static void multiply_values(const Int8Attention& args, Stage* stages, int first) {
    KeyQueue queue;
    KeyBlock block = queue.next(args.sparse);
    KeyBlock second = queue.next(args.sparse);
    Shape::fetch(stages[0].keys, args, block, TileRole::key);
    Result results[kStrips] = {{args.sparse, Shape::task(args), first},
                               {args.sparse, Shape::task(args), first + 1}};
    Shape::await_stage();
    Shape::fetch(stages[1].keys, args, second, TileRole::key);
    Shape::await_stage();
    KeyBlock third = queue.next(args.sparse);
    Shape::fetch(stages[0].keys, args, third, TileRole::key);
    Shape::fetch(stages[0].values, args, block, TileRole::value);

    for (int turn = 0; block.length > 0; turn ^= 1) {
      block = second;
      second = third;
      third = queue.next(args.sparse);
      Shape::await_stage();
      const Stage& stage = stages[turn];
      typename Shape::Weights weights[kStrips];
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
#pragma unroll
        for (int i = 0; i < BlockSize / 32; ++i)
          weights[s].fragments[i] = stage.weights[first + s][i][lane_id()];
        weights[s].largest_logits = stage.largest_logits[first + s][lane_id() / 4];
      }
      Shape::fetch(stages[turn ^ 1].keys, args, third, TileRole::key);
      Shape::fetch(stages[turn ^ 1].values, args, block, TileRole::value);
#pragma unroll
      for (int s = 0; s < kStrips; ++s) results[s].follow(weights[s].largest_logits);
#pragma unroll
      for (int s = 0; s < kStrips; ++s) results[s].add_to_total(weights[s]);
      Result::multiply_values(results, weights, stage.values);
    }
    const AttentionTask task = Shape::task(args);
#pragma unroll
    for (int s = 0; s < kStrips; ++s) results[s].finish(args.sparse, task, first + s);
  }
};

/// A warp takes one strip through both products. Half of the warps meet the barrier before their
/// softmax and half after, so that one half's runs beside the other's products.
template <int HeadSize, int BlockSize>
struct Staggered {
  using Shape = TaskShape<HeadSize, BlockSize>;
  using Queries = typename Shape::Queries;
  using Result = typename Shape::Result;

  /// One block's values, and the next block's keys.
  struct Stage {
    char keys[Shape::kTileBytes];
    char values[Shape::kTileBytes];
  };

  __device__ static void run(const Int8Attention& args, Stage* stages, int warp) {
    const bool is_early = warp < Shape::kWarps / 2;
    const Queries queries[] = {{Shape::tile(args.query_tiles, Shape::task(args).query_tile), warp}};
    KeyQueue queue;
    KeyBlock block = queue.next(args.sparse);
    KeyBlock second = queue.next(args.sparse);
    Shape::fetch(stages[0].keys, args, block, TileRole::key, is_early);
    commit_fetches();
    Shape::fetch(stages[1].keys, args, second, TileRole::key, is_early);
    Shape::fetch(stages[1].values, args, block, TileRole::value, is_early);
    commit_fetches();
    Result result[] = {{args.sparse, Shape::task(args), warp}};
    await_fetches<1>();

    for (int turn = 0; block.length > 0; turn ^= 1) {
      const Stage& stage = stages[turn];
      typename Queries::Products products[1];
      const auto terms = queries[0].key_terms(stage.keys);
      Queries::multiply_keys(queries, stage.keys, products);
      if (is_early) Shape::await_stage();
      if (Queries::has_tail(block)) Queries::mask_tail(terms, block, products[0]);
      const auto exponents = Queries::find_exponents(terms, products[0]);
      result[0].follow(exponents.largest_logits);
      const KeyBlock third = queue.next(args.sparse);
      Shape::fetch(stage.keys, args, third, TileRole::key, is_early);
      Shape::fetch(stage.values, args, second, TileRole::value, is_early);
      const typename Shape::Weights weights[] = {Queries::exponentiate(exponents, products[0])};
      result[0].add_to_total(weights[0]);
      if (!is_early) Shape::await_stage();
      Result::multiply_values(result, weights, stages[turn ^ 1].values);
      block = second;
      second = third;
    }
    result[0].finish(args.sparse, AttentionTask(Shape::task(args)), warp);
  }
};

template <typename Variant>
__global__ void __launch_bounds__(Variant::Shape::kThreads, 256 / Variant::Shape::kThreads)
    attend_int8_kernel(const __grid_constant__ Int8Attention args) {
  extern __shared__ __align__(128) char shared[];
  // The shuffle lets the compiler see that a whole warp takes each branch.
  Variant::run(args, reinterpret_cast<typename Variant::Stage*>(shared),
               __shfl_sync(kWholeWarp, threadIdx.x / 32, 0));
}

template <typename Variant>
void launch(const Int8Attention& args, cudaStream_t stream) {
  constexpr int kBytes = 2 * sizeof(typename Variant::Stage);
  static_assert(kBytes <= kSharedBytesLimit);
  const auto kernel = attend_int8_kernel<Variant>;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes),
        "reserving shared memory for attention");
  kernel<<<args.sparse.task_count, Variant::Shape::kThreads, kBytes, stream>>>(args);
  check(cudaGetLastError(), "starting the 8-bit attention kernel");
}

template <int HeadSize, int BlockSize>
void launch(const Int8Attention& args, cudaStream_t stream, int variant) {
  constexpr std::array kLaunches{launch<Specialized<HeadSize, BlockSize>>,
                                 launch<Staggered<HeadSize, BlockSize>>};
  static_assert(kLaunches.size() == kInt8AttentionVariants);
  kLaunches.at(variant)(args, stream);
}

}  // namespace

void attend_int8(const Int8Attention& args, cudaStream_t stream, int variant) {
  if (args.sparse.task_count == 0) return;
  const bool small_blocks = args.format().block_size == 64;
  if (args.format().head_size == 64) {
    small_blocks ? launch<64, 64>(args, stream, variant) : launch<64, 128>(args, stream, variant);
  } else {
    small_blocks ? launch<128, 64>(args, stream, variant) : launch<128, 128>(args, stream, variant);
  }
}

}  // namespace sparsp::kernels::cuda
