#include <array>
#include <numbers>
#include <numeric>

#include "tests/kernels/int8_backends.hpp"

namespace sparsp::testing {
namespace {

using kernels::ConvRot;
using kernels::Int8Rows;

class Int8Linear : public OnEveryInt8Backend {
 protected:
  Int8Rows room(std::int64_t rows, std::int64_t columns, ConvRot rotation) {
    return {.values = keep(std::vector<std::int8_t>(rows * columns)),
            .scales = keep(std::vector<float>(rows)),
            .rows = rows,
            .columns = columns,
            .rotation = rotation};
  }

  Int8Rows quantized(const std::vector<float>& values, std::int64_t columns, ConvRot rotation) {
    const Int8Rows rows = room(std::ssize(values) / columns, columns, rotation);
    run(kernels::QuantizeRows{keep(values, columns), rows});
    return rows;
  }

  /// Still rotated.
  std::vector<double> restored(const Int8Rows& rows) {
    const auto bytes = read(rows.values, rows.rows * rows.columns);
    const auto scales = read(rows.scales, rows.rows);
    std::vector<double> values(bytes.begin(), bytes.end());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] *= scales[i / rows.columns];
    return values;
  }

  /// By the matrix's definition, entry by entry.
  static std::vector<double> rotated(const std::vector<double>& values, ConvRot rotation) {
    const auto group = static_cast<std::size_t>(rotation);
    std::vector<double> result(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      for (std::size_t j = 0; j < group; ++j) {
        double entry = 1;
        for (std::size_t digit = 1; digit < group; digit *= 4)
          entry *= i / digit % 4 + j / digit % 4 == 3 ? -0.5 : 0.5;
        result[i] += entry * values[i / group * group + j];
      }
    }
    return result;
  }

  /// Each row must fill its bytes, and each value be within half a step.
  void expect_rounded(const Int8Rows& rows, const std::vector<double>& unrotated) {
    const auto expected = rotated(unrotated, rows.rotation);
    const auto actual = restored(rows);
    const auto scales = read(rows.scales, rows.rows);
    for (std::int64_t row = 0; row < rows.rows; ++row) {
      double largest = 0;
      int strays = 0;
      for (std::int64_t i = row * rows.columns; i < (row + 1) * rows.columns; ++i) {
        largest = std::max(largest, std::abs(expected[i]));
        strays += std::abs(actual[i] - expected[i]) <= 0.501 * scales[row] ? 0 : 1;
      }
      EXPECT_NEAR(127 * scales[row], largest, 1e-5 * largest + 1e-14) << rows.columns;
      EXPECT_EQ(strays, 0) << rows.columns;
    }
  }

  static std::vector<double> product(const std::vector<double>& x, const std::vector<double>& w,
                                     std::int64_t depth) {
    std::vector<double> result;
    for (auto row = x.begin(); row != x.end(); row += depth) {
      for (auto channel = w.begin(); channel != w.end(); channel += depth)
        result.push_back(std::inner_product(row, row + depth, channel, 0.0));
    }
    return result;
  }

  /// Writes into the first columns of `before`, and checks that all variants agree.
  std::vector<float> multiply(kernels::Int8Matmul args, const std::vector<float>& before) {
    std::vector<float> first;
    for (const auto& variant : variants(args)) {
      const Matrix whole = keep(before, std::ssize(before) / args.input.rows);
      args.output = whole.column_range(0, args.weight.rows);
      variant(args);
      const auto result = device().download(whole);
      if (first.empty()) first = result;
      EXPECT_TRUE(have_same_bits(result, first));
    }
    return first;
  }
};

TEST_P(Int8Linear, ProductsAreExactAtAnyShapeAndLeaveOtherColumnsAlone) {
  // Depths end at every stage of the pipelines.
  const std::vector<std::array<std::int64_t, 3>> shapes{
      {1, 64, 8},    {37, 128, 40},   {130, 192, 288}, {300, 256, 32},
      {5, 320, 520}, {2100, 64, 288}, {9, 1984, 64}};
  int trial = 0;
  for (const auto [rows, depth, outputs] : shapes) {
    kernels::Int8Matmul args{.input = quantized(random(rows * depth), depth, ConvRot::none),
                             .weight = quantized(random(outputs * depth), depth, ConvRot::none),
                             .output = {},
                             .accumulate = trial % 2 == 0};
    const auto bias = trial % 3 == 0 ? std::vector<float>(outputs) : random(outputs, 10);
    if (trial % 3 != 0) args.bias = keep(bias, outputs, trial % 3 == 1 ? DType::f32 : DType::bf16);
    const std::int64_t stride = outputs + 8;
    const auto before = random(rows * stride, 10);
    const auto sums = product(restored(args.input), restored(args.weight), depth);
    auto expected = widened(before);
    for (std::int64_t i = 0; i < rows * outputs; ++i) {
      double& value = expected[i / outputs * stride + i % outputs];
      value = sums[i] + bias[i % outputs] + (args.accumulate ? value : 0);
    }
    EXPECT_LT(error_of(multiply(args, before), expected), tolerance()) << trial;
    ++trial;
  }
}

TEST_P(Int8Linear, QuantisingRotatesAsConvRotDoesAtAnyWidth) {
  for (const auto& [columns, rotation] : {std::pair{64, ConvRot::none},
                                          {1920, ConvRot::group_64},
                                          {1536, ConvRot::group_256},
                                          {13824, ConvRot::group_256}}) {
    auto x = random(std::int64_t{3} * columns);
    std::fill_n(x.begin(), columns, 0.0F);
    expect_rounded(quantized(x, columns, rotation), widened(x));
  }
}

TEST_P(Int8Linear, GeluComesBeforeTheRotation) {
  const auto x = random(std::int64_t{4} * 1280, 4);
  const Int8Rows rows = room(4, 1024, ConvRot::group_256);
  run(kernels::QuantizeRows{
      .input = keep(x, 1280).column_range(256, 1024), .output = rows, .first_gelu_column = 256});
  std::vector<double> expected;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double inner = std::sqrt(2 / std::numbers::pi) * (x[i] + 0.044715 * std::pow(x[i], 3));
    const std::size_t column = i % 1280;
    if (column >= 256) expected.push_back(column < 512 ? x[i] : x[i] * (1 + std::tanh(inner)) / 2);
  }
  expect_rounded(rows, expected);
}

TEST_P(Int8Linear, SoDoesSwiglu) {
  for (const std::int64_t columns : {256, 14336}) {
    const auto x = random(3 * columns);
    const auto gates = random(3 * columns, 4);
    const Int8Rows rows = room(3, columns, ConvRot::group_256);
    run(kernels::QuantizeRows{
        .input = keep(x, columns), .output = rows, .gates = keep(gates, columns)});
    std::vector<double> expected(x.size());
    for (std::size_t i = 0; i < x.size(); ++i)
      expected[i] = x[i] * gates[i] / (1 + std::exp(-double{gates[i]}));
    expect_rounded(rows, expected);
  }
}

TEST_P(Int8Linear, ANormQuantisesItsResultAfterTheGatedUpdate) {
  for (const auto [rows, columns] : {std::array<std::int64_t, 2>{260, 64}, {3, 1920}, {3, 5120}}) {
    const auto x = random(rows * columns);
    const auto update = random(rows * columns);
    const auto gate = random(2 * columns);
    const auto weight = random(2 * columns);
    const auto bias = random(2 * columns);
    std::vector<std::uint8_t> sets(rows);
    sets.back() = 1;
    const Matrix state = keep(x, columns);
    const Int8Rows output =
        room(rows, columns, columns % 256 == 0 ? ConvRot::group_256 : ConvRot::group_64);
    run(kernels::NormalizeInt8{{.input = state,
                                .output = {},
                                .weight = keep(weight),
                                .bias = keep(bias),
                                .epsilon = 1e-2F,
                                .subtract_mean = true,
                                .update = keep(update, columns),
                                .gate = keep(gate),
                                .sets = keep(sets),
                                .set_stride = columns},
                               output});

    auto sum = widened(x);
    auto expected = sum;
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t set = sets[row] * columns;
      double* values = &sum[row * columns];
      for (int c = 0; c < columns; ++c)
        values[c] += double{gate[set + c]} * update[row * columns + c];
      const auto count = static_cast<double>(columns);
      const double mean = std::accumulate(values, values + columns, 0.0) / count;
      const double variance =
          std::inner_product(values, values + columns, values, 0.0) / count - mean * mean;
      for (int c = 0; c < columns; ++c)
        expected[row * columns + c] =
            (values[c] - mean) / std::sqrt(variance + 1e-2) * weight[set + c] + bias[set + c];
    }
    EXPECT_LT(error_of(device().download(state), sum), tolerance()) << columns;
    expect_rounded(output, expected);
  }
}

TEST_P(Int8Linear, TheRotationKeepsOutlyingChannelsFromCostingTheOthers) {
  constexpr std::int64_t kDepth = 1024;
  auto x = random(32 * kDepth);
  for (std::size_t i = 0; i < x.size(); i += 512) x[i] *= 64;
  const auto w = random(64 * kDepth);
  const auto exact = product(widened(x), widened(w), kDepth);
  const auto error = [&](ConvRot rotation) {
    return error_of(multiply({quantized(x, kDepth, rotation), quantized(w, kDepth, rotation), {}},
                             std::vector<float>(exact.size())),
                    exact);
  };
  EXPECT_LT(error(ConvRot::group_256), 0.012);
  EXPECT_GT(error(ConvRot::none), 0.03);
}

TEST_P(Int8Linear, ANanReachesItsRowOfTheResult) {
  auto x = random(512);
  x[300] = std::nanf("");
  const auto result =
      multiply({quantized(x, 256, ConvRot::none), quantized(random(2048), 256, ConvRot::none), {}},
               std::vector<float>(16));
  EXPECT_TRUE(std::isfinite(result.front()));
  EXPECT_TRUE(std::isnan(result.back()));
}

TEST_P(Int8Linear, StochasticRoundingKeepsAChangeOfATenthOfAStep) {
  constexpr std::int64_t kRows = 128;
  constexpr std::int64_t kColumns = 1024;
  const Int8Rows original = quantized(random(kRows * kColumns), kColumns, ConvRot::none);
  const auto before = restored(original);
  const auto steps = read(original.scales, kRows);
  auto change = random(kRows * kColumns, 0.1F);
  std::vector<float> merged(change.size());
  for (std::size_t i = 0; i < change.size(); ++i) {
    change[i] *= steps[i / kColumns];
    merged[i] = static_cast<float>(before[i]) + change[i];
  }
  const Matrix input = keep(merged, kColumns, DType::f32);
  const auto requantized = [&](kernels::StochasticRounding stochastic, std::uint32_t piece_rows) {
    const Int8Rows output = room(kRows, kColumns, ConvRot::none);
    for (std::int64_t first = 0; first < kRows;
         first += piece_rows, stochastic.seed += piece_rows) {
      run(kernels::QuantizeRows{.input = input.row_range(first, piece_rows),
                                .output = output.row_range(first, piece_rows),
                                .stochastic = stochastic});
    }
    return restored(output);
  };
  const auto share_kept = [&](const std::vector<double>& after) {
    double along = 0;
    for (std::size_t i = 0; i < change.size(); ++i) along += (after[i] - before[i]) * change[i];
    return along / std::inner_product(change.begin(), change.end(), change.begin(), 0.0);
  };
  const auto after = requantized({true, 7}, kRows);
  EXPECT_NEAR(share_kept(after), 1, 0.04);
  EXPECT_LT(share_kept(requantized({}, kRows)), 0.1);
  EXPECT_TRUE(requantized({true, 7}, 32) == after);
  EXPECT_FALSE(requantized({true, 1000}, kRows) == after);
}

SPARSP_ON_EVERY_BACKEND(Int8Linear);

}  // namespace
}  // namespace sparsp::testing
