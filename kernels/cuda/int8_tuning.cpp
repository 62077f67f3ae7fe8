#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/runtime.hpp"

// Chooses among a kernel's variants by timing them on made-up operands.

namespace sparsp::kernels::cuda {
namespace {

constexpr const char* kDoing = "timing the 8-bit kernels";

class Trial {
 public:
  explicit Trial(cudaStream_t stream) : stream_(stream) {}

  /// Its bytes are a sound operand both as integers and as scales.
  template <typename Value = void>
  [[nodiscard]] Value* filled(std::int64_t bytes) {
    void* memory = memory_.emplace_back(allocate_workspace(bytes)).get();
    check(cudaMemsetAsync(memory, 0x3C, bytes, stream_), kDoing);
    return static_cast<Value*>(memory);
  }

  template <typename Value>
  [[nodiscard]] const Value* table(const std::vector<Value>& values) {
    const std::size_t bytes = std::span(values).size_bytes();
    void* memory = memory_.emplace_back(allocate_workspace(bytes)).get();
    check(cudaMemcpyAsync(memory, values.data(), bytes, cudaMemcpyHostToDevice, stream_), kDoing);
    return static_cast<const Value*>(memory);
  }

  /// Variants take turns, so that a clock that is still rising favours none.
  [[nodiscard]] int fastest(int variants, const std::function<void(int)>& run) const {
    constexpr int kRounds = 6;
    const auto start = make_event();
    const auto end = make_event();
    std::vector<float> best(variants, std::numeric_limits<float>::max());
    for (int turn = 0; turn < kRounds * variants; ++turn) {
      const int variant = turn % variants;
      run(variant);  // keeps the card busy while the timed one is queued
      check(cudaEventRecord(start.get(), stream_), kDoing);
      run(variant);
      check(cudaEventRecord(end.get(), stream_), kDoing);
      check(cudaEventSynchronize(end.get()), kDoing);
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), kDoing);
      best[variant] = std::min(best[variant], milliseconds);
    }
    // The first hides latency best, which counts for more on real operands than on these.
    constexpr float kClearGain = 0.97F;
    best[0] *= kClearGain;
    return static_cast<int>(std::ranges::min_element(best) - best.begin());
  }

 private:
  static Owned<cudaEvent_t, cudaEventDestroy> make_event() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event), kDoing);
    return Owned<cudaEvent_t, cudaEventDestroy>(event);
  }

  cudaStream_t stream_;
  std::vector<Workspace> memory_;
};

int time_attention(Int8TileFormat format, cudaStream_t stream, int multiprocessors) {
  constexpr int kKeyBlocks = 64;
  // Whole waves of every variant.
  const int task_count = multiprocessors * 512 / format.block_size;
  std::vector<AttentionTask> tasks(task_count);
  for (int i = 0; i < task_count; ++i) tasks[i].output_block = i;
  std::vector<KeyBlock> keys(kKeyBlocks);
  for (int i = 0; i < kKeyBlocks; ++i)
    keys[i] = {2 * i, static_cast<std::int16_t>(format.block_size)};
  const std::vector<std::uint64_t> all{~std::uint64_t{0}};

  Trial trial(stream);
  const void* tiles = trial.filled(format.start_of(2 * kKeyBlocks));
  const std::uint64_t* mask = trial.table(all);
  const std::int64_t rows = std::int64_t{task_count} * format.block_size;
  const SparseAttention sparse{.tiles = {.type = DType::bf16,
                                         .block_size = format.block_size,
                                         .head_size = format.head_size},
                               .key_tiles = tiles,
                               .output = {.data = trial.filled(2 * rows * format.head_size),
                                          .type = DType::bf16,
                                          .rows = rows,
                                          .columns = format.head_size},
                               .tasks = trial.table(tasks),
                               .task_count = task_count,
                               .keys = trial.table(keys),
                               .key_blocks = kKeyBlocks,
                               .mask = mask,
                               .filters = mask,
                               .row_words = 1};
  return trial.fastest(kInt8AttentionVariants,
                       [&](int variant) { attend_int8({tiles, sparse}, stream, variant); });
}

int time_matmul(cudaStream_t stream, int multiprocessors) {
  constexpr std::int64_t kDepth = 4096;
  constexpr std::int64_t kOutputs = 2048;
  // Just within two waves of every variant.
  const std::int64_t rows = std::int64_t{256} * std::max(1, multiprocessors / 8);
  Trial trial(stream);
  const auto operand = [&](std::int64_t count) {
    return Int8Rows{.values = trial.filled<std::int8_t>(count * kDepth),
                    .scales = trial.filled<float>(4 * count),
                    .rows = count,
                    .columns = kDepth};
  };
  const Int8Matmul args{operand(rows),
                        operand(kOutputs),
                        {.data = trial.filled(2 * rows * kOutputs),
                         .type = DType::bf16,
                         .rows = rows,
                         .columns = kOutputs}};
  return trial.fastest(kInt8MatmulVariants,
                       [&](int variant) { matmul_int8(args, stream, variant); });
}

/// The lock also keeps the ranks of one card from timing at once.
int once_a_card(Int8TileFormat format, const std::function<int()>& time) {
  static std::mutex mutex;
  static std::map<std::array<int, 3>, int> choices;
  const std::array key{current_card(), format.block_size, format.head_size};
  const std::scoped_lock lock(mutex);
  if (!choices.contains(key)) choices.emplace(key, time());
  return choices.at(key);
}

}  // namespace

int fastest_int8_attention(Int8TileFormat format, cudaStream_t stream, int multiprocessors) {
  return once_a_card(format, [&] { return time_attention(format, stream, multiprocessors); });
}

int fastest_int8_matmul(cudaStream_t stream, int multiprocessors) {
  return once_a_card({}, [&] { return time_matmul(stream, multiprocessors); });
}

}  // namespace sparsp::kernels::cuda
