#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/trial.hpp"

namespace sparsp::kernels::cuda {
namespace {

int fastest_sound(const Trial& trial, int variants, const std::function<void(int)>& run,
                  const Matrix& output, float expected) {
  // The first hides latency best, which counts for more on real operands than on these.
  constexpr float kClearGain = 0.97F;
  std::vector<int> sound;
  for (int variant = 0; variant < variants; ++variant) {
    if (trial.passes([&] { run(variant); }, output, expected)) sound.push_back(variant);
  }
  if (sound.empty())
    throw std::runtime_error(
        "the 8-bit kernels fail on this card; use --precision bf16, and report what sparsp doctor "
        "prints");
  return trial.fastest(sound, kClearGain, run);
}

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
  return fastest_sound(
      trial, kInt8AttentionVariants,
      [&](int variant) { attend_int8({tiles, sparse}, stream, variant); }, sparse.output,
      kFilledValue);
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
  return fastest_sound(
      trial, kInt8MatmulVariants,
      [&](int variant) { matmul_int8(args, multiprocessors, stream, variant); }, args.output,
      kDepth * kFilledValue * kFilledValue);
}

Choices& choices() {
  static Choices all;
  return all;
}

}  // namespace

int fastest_int8_attention(Int8TileFormat format, cudaStream_t stream, int multiprocessors) {
  return choices().once_a_card(format.block_size + 1000 * format.head_size,
                               [&] { return time_attention(format, stream, multiprocessors); });
}

int fastest_int8_matmul(cudaStream_t stream, int multiprocessors) {
  return choices().once_a_card(0, [&] { return time_matmul(stream, multiprocessors); });
}

}  // namespace sparsp::kernels::cuda
