#include <complex>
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
        const std::array results{a, a / (1 + std::exp(-a)), a + y[i % columns], a * y[i % columns]};
        expected.push_back(results[static_cast<std::size_t>(operation)]);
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

TEST_P(Rows, UpsampleRepeatsEachPixelOfAColumnRange) {
  for (const std::int64_t channels : {3, 8}) {
    const auto x = random(12 * channels);  // 2 x 3 pixels, of two frames side by side
    const Tensor output = device().tensor(type(), 24, channels);
    ops().upsample(device().upload(x, 2 * channels, type()).column_range(channels, channels), 3,
                   output);
    std::vector<float> expected;
    for (std::int64_t i = 0; i < 24 * channels; ++i) {
      const std::int64_t source = i / channels / 12 * 3 + i / channels % 6 / 2;
      expected.push_back(x[(2 * source + 1) * channels + i % channels]);
    }
    EXPECT_EQ(device().download(output), expected);
  }
}

TEST_P(Rows, RgbRoundsToNearestAndClamps) {
  const std::vector<float> pixels{-1, 0.5F, 1, 9, -3, -0.5F, 2, 9};
  const Buffer rgb = device().allocate(6);
  ops().to_rgb(device().upload(pixels, 4, type()), rgb.as<std::uint8_t>());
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
                    device().upload(weight, 1, DType::f32).floats(),
                    1e-6F,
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

TEST_P(Rows, CompactTilesRoundToTheNearestE4m3OfEachRowsScale) {
  std::vector<float> values(std::size_t{2} * 64 * 64);
  std::vector<float> expected = values;
  // Ties go to even, and the last two lie below the smallest normal value.
  const std::array given{-448.0F, 17.0F, 19.0F, 1.125F, 0.005859375F, 0.0009F};
  const std::array rounded{-448.0F, 16.0F, 20.0F, 1.125F, 0.005859375F, 0.0F};
  for (const int row : {64, 127}) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      values[std::size_t{64} * row + 9 * i] = given[i] * (row == 64 ? 4 : 0.125F);
      expected[std::size_t{64} * row + 9 * i] = rounded[i] * (row == 64 ? 4 : 0.125F);
    }
  }
  values[5] = expected[5] = 17;  // in a tile that is not listed
  const Tensor tiles = device().upload(values, 64, type());
  const Buffer indices = device().upload_table(std::array{1});
  kernels::ConvertTiles args{{tiles.data, type(), 64, 64}, nullptr, indices.as<std::int32_t>(), 1};
  const Buffer compact = device().allocate(2 * args.tiles.compact_tile_bytes());
  args.compact = compact.data();
  ops().convert_tiles(args);
  args.restore = true;
  ops().convert_tiles(args);
  EXPECT_EQ(device().download(tiles), expected);
}

SPARSP_ON_EVERY_BACKEND(Rows);

}  // namespace
}  // namespace sparsp::testing
