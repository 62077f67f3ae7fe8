#include <complex>
#include <map>
#include <numbers>
#include <numeric>

#include "tests/support/backends.hpp"

namespace sparsp::testing {
namespace {

using kernels::Operation;

class Rows : public OnEveryBackend {};

std::vector<double> normalized(std::vector<double> x, std::ptrdiff_t columns, bool subtract_mean,
                               double epsilon) {
  for (auto row = x.begin(); row != x.end(); row += columns) {
    const auto count = static_cast<double>(columns);
    const double mean = subtract_mean ? std::accumulate(row, row + columns, 0.0) / count : 0;
    std::for_each(row, row + columns, [&](double& value) { value -= mean; });
    const double deviation =
        std::sqrt(std::inner_product(row, row + columns, row, 0.0) / count + epsilon);
    std::for_each(row, row + columns, [&](double& value) { value /= deviation; });
  }
  return x;
}

TEST_P(Rows, LayerNormFollowsTheGatedUpdateAtAnyWidth) {
  for (const std::int64_t columns : {4, 20, 96, 384, 1536, 5120}) {
    const auto x = random(37 * columns);
    const auto update = random(37 * columns);
    const auto gate = random(columns);
    const auto weight = random(columns);
    const auto bias = random(columns);
    const Tensor state = device().upload(x, columns, type());
    const Tensor output = device().tensor(type(), 37, columns);
    const auto vector = [&](const std::vector<float>& values) {
      return device().upload(values, columns, DType::f32);
    };
    ops().normalize({state, output, vector(weight).floats(), vector(bias).floats(), 1e-2F, true,
                     false, device().upload(update, columns, type()), vector(gate).floats()});

    std::vector<double> sum(x.size());
    for (std::size_t i = 0; i < x.size(); ++i)
      sum[i] = x[i] + double{gate[i % columns]} * update[i];
    auto expected = normalized(sum, columns, true, 1e-2);
    for (std::size_t i = 0; i < x.size(); ++i)
      expected[i] = expected[i] * weight[i % columns] + bias[i % columns];
    EXPECT_LT(error_of(device().download(state), sum), tolerance()) << columns;
    EXPECT_LT(error_of(device().download(output), expected), tolerance()) << columns;
  }
}

TEST_P(Rows, RmsNormWithSiluLeavesAnAllZeroRowAtZero) {
  auto x = random(240);
  std::fill_n(x.begin(), 24, 0.0F);
  const auto weight = random(24, 30);
  const Tensor output = device().tensor(type(), 10, 24);
  ops().normalize({device().upload(x, 24, type()), output,
                   device().upload(weight, 24, DType::f32).floats(), nullptr, 1e-24F, false, true});
  auto expected = normalized({x.begin(), x.end()}, 24, false, 1e-24);
  for (std::size_t i = 0; i < x.size(); ++i) {
    expected[i] *= weight[i % 24] / (1 + std::exp(-expected[i] * weight[i % 24]));
  }
  EXPECT_LT(error_of(device().download(output), expected), tolerance());
}

TEST_P(Rows, ElementwiseMixesTypesAndRepeatsASingleRow) {
  for (const std::int64_t columns : {5, 16}) {
    const auto x = random(9 * columns);
    const auto y = random(columns);
    const Tensor output = device().tensor(DType::f32, 9, columns);
    for (const Operation operation :
         {Operation::copy, Operation::silu, Operation::add, Operation::multiply}) {
      ops().elementwise({operation, device().upload(x, columns, type()),
                         device().upload(y, columns, DType::f32), output});
      std::vector<double> expected;
      for (std::size_t i = 0; i < x.size(); ++i) {
        const double a = x[i];
        const std::map<Operation, double> results{{Operation::copy, a},
                                                  {Operation::silu, a / (1 + std::exp(-a))},
                                                  {Operation::add, a + y[i % columns]},
                                                  {Operation::multiply, a * y[i % columns]}};
        expected.push_back(results.at(operation));
      }
      EXPECT_LT(error_of(device().download(output), expected), 1e-5) << columns;
    }
  }
}

TEST_P(Rows, SoftmaxAddsTheBiasForEachDistanceAndSurvivesLargeLogits) {
  constexpr std::int64_t kLength = 300;
  const auto logits = random(kLength * kLength, 60);
  const auto bias = random(2 * kLength - 1, 20);
  const Tensor output = device().tensor(type(), kLength, kLength);
  ops().softmax({device().upload(logits, kLength, DType::f32), output,
                 device().upload(bias, 1, DType::f32).floats() + kLength - 1});
  std::vector<double> expected;
  for (std::int64_t row = 0; row < kLength; ++row) {
    for (std::int64_t j = 0; j < kLength; ++j) {
      expected.push_back(std::exp(double{logits[row * kLength + j]} + bias[kLength - 1 + j - row]));
    }
    const double sum = std::accumulate(expected.end() - kLength, expected.end(), 0.0);
    std::for_each(expected.end() - kLength, expected.end(), [&](double& value) { value /= sum; });
  }
  EXPECT_LT(error_of(device().download(output), expected), tolerance());
}

TEST_P(Rows, MarkedRowsTakeTheSecondSetOfVectors) {
  const auto x = random(48);
  const auto vectors = random(96);  // [set][weight, bias, gate][16]
  const std::vector<std::uint8_t> sets{0, 1, 0};
  const Tensor table = device().upload(vectors, 16, DType::f32);
  const Tensor output = device().tensor(type(), 3, 16);
  ops().normalize({device().upload(x, 16, type()), output, table.floats(), table.floats() + 16,
                   1e-6F, true, false, device().upload(x, 16, type()), table.floats() + 32,
                   device().upload_table(sets).as<std::uint8_t>(), 48});
  const auto vector = [&](int which, int i) {
    return vectors[48 * sets[i / 16] + 16 * which + i % 16];
  };
  std::vector<double> expected(48);
  for (int i = 0; i < 48; ++i) expected[i] = x[i] * (1.0 + vector(2, i));
  expected = normalized(expected, 16, true, 1e-6);
  for (int i = 0; i < 48; ++i) expected[i] = expected[i] * vector(0, i) + vector(1, i);
  EXPECT_LT(error_of(device().download(output), expected), tolerance());
}

TEST_P(Rows, AllGelusFollowTheirFormulas) {
  const auto x = random(64, 2);
  for (const Operation operation :
       {Operation::exact_gelu, Operation::tanh_gelu, Operation::quick_gelu}) {
    const Tensor values = device().upload(x, 16, type());
    ops().elementwise({operation, values, {}, values});
    std::vector<double> expected(x.begin(), x.end());
    for (double& value : expected)
      value *= operation == Operation::exact_gelu ? std::erfc(-value / std::numbers::sqrt2) / 2
               : operation == Operation::tanh_gelu
                   ? (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                                    (value + 0.044715 * std::pow(value, 3)))) /
                         2
                   : 1 / (1 + std::exp(-1.702 * value));
    EXPECT_LT(error_of(device().download(values), expected), tolerance());
  }
}

TEST_P(Rows, PackNormalisesEachHeadOnItsOwn) {
  for (const auto [size, heads, has_bias] :
       {std::array{64, 1, 1}, {64, 30, 1}, {128, 1, 0}, {128, 3, 0}, {128, 24, 0}}) {
    const std::int64_t width = std::int64_t{size} * heads;
    const auto x = random(64 * width);
    const auto vectors = random(std::int64_t{2} * size);
    const Tensor table = device().upload(vectors, size, DType::f32);
    std::vector<std::int32_t> places(heads);
    std::iota(places.begin(), places.end(), 0);
    const Tensor tiles = device().tensor(type(), std::int64_t{64} * heads, size);
    ops().pack_tiles(
        {device().upload(x, width, type()),
         {tiles.data, type(), 64, size},
         device().upload_table(places).as<std::int32_t>(),
         0,
         {table.floats(), 1e-6F, true, has_bias != 0 ? table.floats() + size : nullptr}});
    const auto unit = normalized({x.begin(), x.end()}, size, has_bias != 0, 1e-6);
    std::vector<double> expected(x.size());
    for (std::int64_t i = 0; i < std::ssize(x); ++i)
      expected[(i % width / size * 64 + i / width) * size + i % size] =
          unit[i] * vectors[i % size] + (has_bias != 0 ? vectors[size + i % size] : 0);
    EXPECT_LT(error_of(device().download(tiles), expected), tolerance()) << size << " " << heads;
  }
}

TEST_P(Rows, RgbRoundsToNearestAndClamps) {
  const std::vector<float> pixels{-1, 0.5F, 1, 9, -3, -0.5F, 2, 9};
  const Buffer rgb = device().allocate(6);
  ops().to_rgb({device().upload(pixels, 4, type()), rgb.as<std::uint8_t>()});
  std::array<std::uint8_t, 6> bytes{};
  device().copy(bytes.data(), rgb.data(), bytes.size(), Lane::compute);
  EXPECT_THAT(bytes, ::testing::ElementsAre(0, 191, 255, 0, 64, 255));
}

TEST_P(Rows, PackNormalisesAcrossHeadsThenRotatesAdjacentPairs) {
  constexpr int kSize = 64;  // of blocks and heads
  constexpr std::int64_t kWidth = std::int64_t{3} * kSize;
  const auto x = random(kWidth * 2 * kSize);
  const auto weight = random(kWidth);
  const auto turns = random(std::int64_t{2} * kSize * kSize);
  const std::vector<std::int32_t> places{4, 0, 2, 5, 1, 3};
  const Tensor tiles = device().zeros(type(), std::int64_t{7} * kSize, kSize);
  ops().pack_tiles({device().upload(x, kWidth, type()),
                    {tiles.data, type(), kSize, kSize},
                    device().upload_table(places).as<std::int32_t>(),
                    1,
                    {device().upload(weight, 1, DType::f32).floats(), 1e-6F},
                    device().upload(turns, 1, DType::f32).floats()});

  const auto unit = normalized({x.begin(), x.end()}, kWidth, false, 1e-6);
  std::vector<double> expected(tiles.rows * kSize);
  for (std::int64_t i = 0; i < std::ssize(x); i += 2) {
    const std::int64_t row = i / kWidth;
    const std::int64_t column = i % kWidth;
    const auto pair =
        std::complex(unit[i] * weight[column], unit[i + 1] * weight[column + 1]) *
        std::complex<double>(turns[row * kSize + i % kSize], turns[row * kSize + i % kSize + 1]);
    const std::int64_t tile = places[row / kSize * 3 + column / kSize] + 1;
    const std::int64_t to = (tile * kSize + row % kSize) * kSize + i % kSize;
    expected[to] = pair.real();
    expected[to + 1] = pair.imag();
  }
  EXPECT_LT(error_of(device().download(tiles), expected), tolerance());
}

TEST_P(Rows, PackRotatesPairsThatLieApart) {
  for (const auto [size, distance] : {std::array{64, 32}, {128, 48}}) {
    const std::int64_t width = std::int64_t{3} * size;
    const auto x = random(64 * width);
    const auto turns = random(std::int64_t{64} * size);
    const Tensor tiles = device().zeros(type(), std::int64_t{3} * 64, size);
    ops().pack_tiles(
        {.input = device().upload(x, width, type()),
         .tiles = {tiles.data, type(), 64, size},
         .destinations = device().upload_table(std::vector{0, 1, 2}).as<std::int32_t>(),
         .rotation = device().upload(turns, 1, DType::f32).floats(),
         .pair_distance = distance});
    std::vector<double> expected(x.size());
    for (std::int64_t i = 0; i < std::ssize(x); ++i) {
      const std::int64_t channel = i % size;
      double* to = &expected[(i % width / size * 64 + i / width) * size + channel];
      if (channel >= std::int64_t{2} * distance) *to = x[i];
      if (channel >= distance) continue;
      const float* turn = &turns[i / width * size + 2 * channel];
      const auto pair =
          std::complex<double>(x[i], x[i + distance]) * std::complex<double>(turn[0], turn[1]);
      to[0] = pair.real();
      to[distance] = pair.imag();
    }
    EXPECT_LT(error_of(device().download(tiles), expected), tolerance()) << size;
  }
}

SPARSP_ON_EVERY_BACKEND(Rows);

}  // namespace
}  // namespace sparsp::testing
