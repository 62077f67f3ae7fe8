#include <array>
#include <memory>

#include "tests/kernels/int8_backends.hpp"

namespace sparsp::testing {
namespace {

using kernels::AttentionTask;
using kernels::Int8TileFormat;
using kernels::KeyBlock;
using kernels::TileRole;

constexpr std::array<Int8TileFormat, 4> kInt8Formats{{{64, 64}, {64, 128}, {128, 64}, {128, 128}}};

class Int8Attention : public OnEveryInt8Backend {
 protected:
  static constexpr int kHeads = 2;
  static constexpr int kWords = 2;
  /// Of four operands in 8 bits, on normal values.
  static constexpr double kRounding = 0.017;
  enum Filter : std::uint8_t { all_keys, even_keys, odd_keys };

  /// Normal values and every key kept. Task i is block i / kHeads of head i % kHeads.
  void make(Int8TileFormat new_format, int query_blocks, int key_blocks) {
    format = new_format;
    q = random(width() * format.block_size * query_blocks);
    k = random(width() * format.block_size * key_blocks);
    v = random(std::ssize(k));
    blocks.assign(key_blocks, {.length = static_cast<std::int16_t>(format.block_size)});
    kept.assign(std::int64_t{kHeads} * query_blocks, std::vector<bool>(key_blocks, true));
  }

  [[nodiscard]] std::int64_t width() const { return std::int64_t{kHeads} * format.head_size; }

  /// Tiles are in the order of their blocks, with `spacing` from one to the next.
  kernels::PackInt8Tiles packing(const std::vector<float>& rows, TileRole role, void* tiles,
                                 int spacing) {
    std::vector<std::int32_t> places(rows.size() / format.trailer());
    for (int i = 0; i < std::ssize(places); ++i) places[i] = spacing * i;
    std::vector<std::int32_t> lengths;
    lengths.reserve(blocks.size());
    for (const KeyBlock& block : blocks) lengths.push_back(block.length);
    return {.input = keep(rows, width()),
            .role = role,
            .format = format,
            .tiles = tiles,
            .destinations = keep(places),
            .destination_offset = role == TileRole::value ? 1 : 0,
            .lengths = role == TileRole::query ? nullptr : keep(lengths)};
  }

  std::byte* room(std::size_t elements) {
    return keep(std::vector<std::byte>(elements / format.trailer() * format.tile_bytes()));
  }

  /// The tables lie wherever `place` puts them.
  template <typename Place>
  kernels::SparseAttention tables(Place place, const AttentionTask& pattern) {
    std::vector<AttentionTask> tasks(kept.size(), pattern);
    std::vector<std::uint64_t> mask(kWords * kept.size());
    for (int i = 0; i < std::ssize(tasks); ++i) {
      tasks[i].query_tile = tasks[i].mask_row = i;
      tasks[i].head = i % kHeads;
      tasks[i].output_block = i / kHeads;
      if (pattern.resume_tile >= 0) tasks[i].resume_tile = i;
      if (pattern.result_tile >= 0) tasks[i].result_tile = i;
      for (int b = 0; b < std::ssize(blocks); ++b)
        mask[kWords * i + b / 64] |= std::uint64_t{kept[i][b] ? 1U : 0U} << b % 64;
    }
    std::vector<KeyBlock> keys;
    for (int i = 0; i < kHeads * std::ssize(blocks); ++i) {
      const int block = i % static_cast<int>(blocks.size());
      keys.emplace_back(blocks[block]).tile =
          2 * (block * kHeads + i / static_cast<int>(blocks.size()));
    }
    constexpr std::uint64_t kEven = 0x5555555555555555;
    return {
        .tiles = {.type = type(), .block_size = format.block_size, .head_size = format.head_size},
        .output = {},
        .tasks = place(tasks),
        .task_count = static_cast<int>(tasks.size()),
        .keys = place(keys),
        .key_blocks = static_cast<int>(blocks.size()),
        .mask = place(mask),
        .filters = place(std::vector<std::uint64_t>{~0ULL, ~0ULL, kEven, kEven, ~kEven, ~kEven}),
        .row_words = kWords};
  }

  void pack() {
    query_tiles = room(q.size());
    key_tiles = room(2 * k.size());
    run(packing(q, TileRole::query, query_tiles, 1));
    run(packing(k, TileRole::key, key_tiles, 2));
    run(packing(v, TileRole::value, key_tiles, 2));
  }

  /// Launches each pattern of task in turn, and checks that all variants agree.
  std::vector<float> attend(const std::vector<AttentionTask>& launches = {{}}) {
    const auto on_device = [this](const auto& table) { return keep(table); };
    std::vector<float> first;
    for (const auto& variant : variants({query_tiles, tables(on_device, {})})) {
      const std::vector<float> unwritten(q.size(), std::nanf(""));
      const Matrix output = keep(unwritten, width());
      void* partials = keep(unwritten, width()).data;
      log_sums = keep(unwritten);
      for (const AttentionTask& pattern : launches) {
        kernels::SparseAttention sparse = tables(on_device, pattern);
        sparse.tiles.data = partials;
        sparse.tiles.log_sums = log_sums;
        sparse.key_tiles = key_tiles;
        sparse.output = output;
        variant({query_tiles, sparse});
      }
      const auto result = device().download(output);
      if (first.empty()) first = result;
      EXPECT_TRUE(have_same_bits(result, first));
    }
    return first;
  }

  /// Returns the base-2 log-sum-exp.
  double exact_row(int task, std::int64_t first, double* result) const {
    const std::int64_t column = first % width();
    double total = 0;
    for (std::int64_t key = 0; key < std::ssize(k) / width(); ++key) {
      const KeyBlock& block = blocks[key / format.block_size];
      const std::int64_t left = block.length - key % format.block_size;
      if (!kept[task][key / format.block_size] || left <= 0) continue;
      double product = 0;
      for (int c = 0; c < format.head_size; ++c)
        product += double{q[first + c]} * k[key * width() + column + c];
      const double weight =
          std::exp(product / std::sqrt(format.head_size)) * (left == 1 ? block.last_key_copies : 1);
      total += weight;
      for (int c = 0; c < format.head_size; ++c)
        result[c] += weight * v[key * width() + column + c];
    }
    for (int c = 0; total > 0 && c < format.head_size; ++c) result[c] /= total;
    return std::log2(total);
  }

  std::vector<double> exact() {
    std::vector<double> output(q.size());
    exact_log_sums.clear();
    for (int task = 0; task < std::ssize(kept); ++task) {
      for (int row = 0; row < format.block_size; ++row) {
        const int token = task / kHeads * format.block_size + row;
        const std::int64_t first = token * width() + std::int64_t{task % kHeads} * format.head_size;
        exact_log_sums.push_back(exact_row(task, first, &output[first]));
      }
    }
    return output;
  }

  /// What packing should do to `rows` before it rounds them.
  void normalize_and_turn(std::vector<float>& rows, const std::vector<float>& weight,
                          const std::vector<float>& turns, std::int64_t span) const {
    for (std::int64_t first = 0; first < std::ssize(rows); first += span) {
      double squares = 0;
      for (int i = 0; i < span; ++i) squares += double{rows[first + i]} * rows[first + i];
      const double rms = std::sqrt(squares / static_cast<double>(span));
      for (int i = 0; i < span; i += 2) {
        const float* turn = &turns[first / width() * format.head_size + i % format.head_size];
        const double even = rows[first + i] / rms * weight[i];
        const double odd = rows[first + i + 1] / rms * weight[i + 1];
        rows[first + i] = static_cast<float>(even * turn[0] - odd * turn[1]);
        rows[first + i + 1] = static_cast<float>(even * turn[1] + odd * turn[0]);
      }
    }
  }

  Int8TileFormat format;
  std::vector<float> q, k, v;
  std::vector<KeyBlock> blocks;
  std::vector<std::vector<bool>> kept;
  std::byte* query_tiles = nullptr;
  std::byte* key_tiles = nullptr;
  float* log_sums = nullptr;
  std::vector<double> exact_log_sums;
};

TEST_P(Int8Attention, MatchesFp64UnderAMaskWithShortBlocksAndFoldedPadding) {
  for (const Int8TileFormat shape : kInt8Formats) {
    make(shape, 3, 5);
    blocks[1].length = 37;
    blocks[2].last_key_copies = 9;
    blocks[4] = {.length = 1, .last_key_copies = 40};
    // Task i keeps i blocks, so that every start and end of a pipeline is met.
    for (int task = 0; task < 6; ++task) {
      for (int b = 0; b < 5; ++b) kept[task][(b + task) % 5] = b < task;
    }
    // Padding may hold anything.
    for (auto* rows : {&k, &v}) std::fill_n(rows->end() - width(), width(), std::nanf(""));
    pack();
    const auto result = attend();
    EXPECT_LT(error_of(result, exact()), kRounding) << shape.block_size << "x" << shape.head_size;
    EXPECT_THAT(std::vector(result.begin(), result.begin() + shape.head_size),
                ::testing::Each(0.0F));
  }
}

TEST_P(Int8Attention, FollowsAMaskOfSeveralWords) {
  make({128, 128}, 1, 70);
  for (int b = 0; b < 70; ++b) kept[1][b] = b == 3 || b > 62;
  pack();
  EXPECT_LT(error_of(attend(), exact()), kRounding);
}

TEST_P(Int8Attention, ResumesFromAPartialResultAsIfItHadNotStopped) {
  for (const Int8TileFormat shape : kInt8Formats) {
    make(shape, 2, 4);
    kept[0] = {false, true, false, true};
    kept[1] = {true, false, false, false};
    pack();
    const auto whole = widened(attend());
    const auto resumed = attend(
        {{.filter_row = even_keys, .result_tile = 0}, {.filter_row = odd_keys, .resume_tile = 0}});
    EXPECT_LT(error_of(resumed, whole), tolerance());

    attend({{.filter_row = even_keys, .result_tile = 0},
            {.filter_row = odd_keys, .resume_tile = 0, .result_tile = 0}});
    exact();
    EXPECT_LT(error_of(read(log_sums, std::ssize(exact_log_sums)), exact_log_sums), 1e-3);
  }
}

TEST_P(Int8Attention, StaysCloseWithOutlyingChannelsAndPeakedRows) {
  make({128, 128}, 1, 6);
  for (float& value : q) value *= 2;
  for (std::size_t i = 0; i < k.size(); i += 32) {
    k[i] = std::round(4 * k[i] + 100);
    v[i] *= 32;
  }
  pack();
  EXPECT_LT(error_of(attend(), exact()), 0.04);
}

TEST_P(Int8Attention, FollowsLogitsThatGrowPastTheRangeOfFp32) {
  make({128, 128}, 1, 4);
  for (std::int64_t i = 0; i < std::ssize(k); i += format.head_size) {
    const std::int64_t block = i / width() / format.block_size;
    k[i] = 128 * static_cast<float>(block);
    if (block == 0) q[i] = i % 3 == 0 ? -4 : 4;
  }
  pack();
  EXPECT_LT(error_of(attend(), exact()), 2 * kRounding);
}

TEST_P(Int8Attention, LetsANanInAnyOperandReachTheResult) {
  for (auto* operand : {&q, &k, &v}) {
    make({128, 128}, 1, 2);
    operand->front() = std::nanf("");
    pack();
    const auto result = attend();
    EXPECT_TRUE(std::isnan(result.front()));
    EXPECT_TRUE(std::isfinite(result.back()));
  }
}

TEST_P(Int8Attention, AveragesTheValuesWhenQueriesAndKeysAreZero) {
  make({128, 128}, 1, 2);
  blocks[1] = {.length = 5, .last_key_copies = 100};
  for (auto* rows : {&q, &k}) std::ranges::fill(*rows, 0.0F);
  pack();
  EXPECT_LT(error_of(attend(), exact()), 0.05);
}

TEST_P(Int8Attention, GivesWhatTheCpuMakesOfTheSameTiles) {
  for (const Int8TileFormat shape : kInt8Formats) {
    make(shape, 1, 3);
    pack();
    std::vector<std::shared_ptr<void>> held;
    const auto on_host = [&]<typename Table>(const Table& table) {
      const auto copy = std::make_shared<Table>(table);
      held.push_back(copy);
      return copy->data();
    };
    std::vector<float> twin(q.size());
    kernels::SparseAttention sparse = tables(on_host, {});
    sparse.key_tiles = on_host(read(key_tiles, format.start_of(2 * 3 * kHeads)));
    sparse.output = {.data = twin.data(), .rows = shape.block_size, .columns = width()};
    kernels::cpu::attend_int8({on_host(read(query_tiles, format.start_of(kHeads))), sparse});
    // A weight that lies next to a half may round the other way.
    EXPECT_LT(error_of(attend(), widened(twin)), type() == DType::f32 ? 1.5e-3 : 3e-3);
  }
}

TEST_P(Int8Attention, PackingNormalisesAndTurnsAndMeasuresEachBlock) {
  for (int trial = 0; trial < 8; ++trial) {
    const bool is_per_head = trial >= 4;
    make(kInt8Formats[trial % 4], 1, 2);
    blocks[1].length = 21;
    pack();
    const auto weight = random(width());
    const auto turns = random(std::ssize(k) / kHeads, 0.6F);
    kernels::PackInt8Tiles args = packing(k, TileRole::key, key_tiles, 2);
    args.norm = {keep(weight), 0, is_per_head};
    args.rotation = keep(turns);
    args.workspace = keep(std::vector<float>(args.input.rows));
    args.means = keep(random(2 * width()), width(), DType::f32);
    args.variances = keep(random(2 * width()), width(), DType::f32);
    run(args);

    normalize_and_turn(k, weight, turns, is_per_head ? format.head_size : width());
    EXPECT_LT(error_of(attend(), exact()), kRounding) << trial;
    std::vector<double> means(2 * width());
    std::vector<double> variances(means.size());
    for (std::int64_t i = 0; i < std::ssize(means); ++i) {
      const int length = blocks[i / width()].length;
      const float* column = &k[i / width() * format.block_size * width() + i % width()];
      for (int row = 0; row < length; ++row) means[i] += double{column[row * width()]} / length;
      for (int row = 0; row < length; ++row)
        variances[i] += std::pow(column[row * width()] - means[i], 2) / length;
    }
    EXPECT_LT(error_of(device().download(args.means), means), 1e-5) << trial;
    EXPECT_LT(error_of(device().download(args.variances), variances), 1e-5) << trial;
  }
}

TEST_P(Int8Attention, FinishedRowsComeBackFromEightBitsWithTheirSmallChannels) {
  for (const Int8TileFormat shape : kInt8Formats) {
    const std::ptrdiff_t size = shape.trailer();
    auto rows = random(3 * size);
    for (std::size_t i = 0; i < rows.size(); i += 64) rows[i] *= 32;
    const Matrix sent = keep(rows, shape.head_size);
    const Matrix arrived = keep(std::vector<float>(rows.size()), shape.head_size);
    const std::vector<kernels::OutputTile> listed{
        {.int8_tile = 0, .result_tile = 2, .output_block = 2}, {.int8_tile = 1}};
    kernels::ConvertInt8Tiles args{
        .tiles = {.data = sent.data,
                  .type = type(),
                  .block_size = shape.block_size,
                  .head_size = shape.head_size,
                  .int8_inputs = keep(std::vector<std::byte>(shape.start_of(2)))},
        .listed = keep(listed),
        .count = 2};
    run(args);
    args.output = arrived;
    run(args);
    std::fill_n(rows.begin() + size, size, 0.0F);
    EXPECT_LT(error_of(device().download(arrived), widened(rows)), 0.006);
  }
}

#ifdef SPARSP_HAS_CUDA
TEST_P(Int8Attention, TimingChoosesAVariantOnceForEachCard) {
  if (device().is_cpu()) GTEST_SKIP() << "the CPU has one variant";
  const int processors = device().info().processors;
  for (const Int8TileFormat shape : kInt8Formats) {
    const int chosen = kernels::cuda::fastest_int8_attention(shape, stream(), processors);
    EXPECT_LT(chosen, kernels::cuda::kInt8AttentionVariants);
    EXPECT_EQ(kernels::cuda::fastest_int8_attention(shape, stream(), processors), chosen);
  }
  EXPECT_LT(kernels::cuda::fastest_int8_matmul(stream(), processors),
            kernels::cuda::kInt8MatmulVariants);
}
#endif

SPARSP_ON_EVERY_BACKEND(Int8Attention);

}  // namespace
}  // namespace sparsp::testing
