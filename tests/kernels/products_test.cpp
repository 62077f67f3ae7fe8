#include <numbers>
#include <numeric>

#include "tests/support/backends.hpp"

namespace sparsp::testing {
namespace {

class Products : public OnEveryBackend {
 protected:
  /// a[rows][depth] times b[columns][depth] transposed.
  static std::vector<double> product(const std::vector<float>& a, const std::vector<float>& b,
                                     std::size_t depth) {
    std::vector<double> result;
    for (std::size_t row = 0; row < a.size(); row += depth) {
      for (std::size_t column = 0; column < b.size(); column += depth) {
        result.push_back(std::inner_product(&a[row], &a[row] + depth, &b[column], 0.0));
      }
    }
    return result;
  }
};

TEST_P(Products, MatmulAddsTheBiasBeforeTheGelu) {
  for (const auto [rows, depth, columns] : {std::array{1, 64, 96}, {77, 40, 24}, {130, 33, 7}}) {
    const auto a = random(std::int64_t{rows} * depth);
    const auto b = random(std::int64_t{columns} * depth, 0.2F);
    const auto bias = random(columns);
    const Tensor output = device().tensor(type(), rows, columns);
    ops().matmul({device().upload(a, depth, type()), device().upload(b, depth, type()), output,
                  device().upload(bias, columns, type()), 1, true});
    auto expected = product(a, b, depth);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double x = expected[i] + bias[i % columns];
      expected[i] =
          0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    }
    EXPECT_LT(error_of(device().download(output), expected), std::max(tolerance(), 5e-5)) << rows;
  }
}

TEST_P(Products, MatmulAccumulatesAScaledProductInFp32) {
  const auto a = random(600);
  const auto b = random(480);
  const auto before = random(500);
  const Tensor output = device().upload(before, 20, DType::f32);
  ops().matmul({.input = device().upload(a, 24, type()),
                .weight = device().upload(b, 24, type()),
                .output = output,
                .scale = 0.5F,
                .accumulate = true});
  auto expected = product(a, b, 24);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = 0.5 * expected[i] + before[i];
  EXPECT_LT(error_of(device().download(output), expected), 1e-5);
}

TEST_P(Products, MatmulRepeatsOverColumnsOfATransposedWeight) {
  constexpr std::int64_t kRepeats = 3;
  constexpr std::int64_t kLength = 7;
  constexpr std::int64_t kWidth = 16;
  const auto a = random(kLength * kRepeats * kLength);
  const auto b = random(kLength * kRepeats * kWidth);
  const Tensor output = device().tensor(type(), kLength, kRepeats * kWidth);
  ops().matmul({.input = device().upload(a, kRepeats * kLength, type()).column_range(0, kLength),
                .weight = device().upload(b, kRepeats * kWidth, type()).column_range(0, kWidth),
                .output = output.column_range(0, kWidth),
                .weight_is_transposed = true,
                .repeats = kRepeats});
  std::vector<double> expected(b.size());
  for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
    for (std::int64_t k = 0; k < kLength; ++k) {
      expected[i] += a[i / kWidth * kLength + k] * b[k * output.columns + i % output.columns];
    }
  }
  EXPECT_LT(error_of(device().download(output), expected), tolerance());
}

TEST_P(Products, ConvolutionPadsInSpaceButNotInTime) {
  constexpr int kHeight = 5;
  constexpr int kWidth = 7;
  constexpr int kFrames = 4;
  constexpr std::int64_t kOutputs = 8;
  for (const auto [depth, side, inputs] :
       {std::array{3, 3, 16}, {3, 1, 8}, {1, 3, 24}, {3, 3, 4}}) {
    const std::int64_t taps = std::int64_t{depth} * side * side;
    const std::int64_t pixels = std::int64_t{kFrames - depth + 1} * kHeight * kWidth;
    const auto input = random(std::int64_t{kFrames} * kHeight * kWidth * inputs);
    const auto weight = random(kOutputs * taps * inputs, 0.1F);
    const auto bias = random(kOutputs);
    const auto before = random(pixels * kOutputs);
    const Tensor output = device().upload(before, kOutputs, type());
    ops().convolve({device().upload(input, inputs, type()),
                    device().upload(weight, taps * inputs, type()),
                    device().upload(bias, kOutputs, type()),
                    output,
                    kHeight,
                    kWidth,
                    {depth, side, side},
                    true});

    std::vector<float> patches;
    for (std::int64_t i = 0; i < pixels * taps * inputs; ++i) {
      const std::int64_t pixel = i / inputs / taps;
      const std::int64_t tap = i / inputs % taps;
      const std::int64_t t = pixel / kWidth / kHeight + tap / side / side;
      const std::int64_t y = pixel / kWidth % kHeight + tap / side % side - side / 2;
      const std::int64_t x = pixel % kWidth + tap % side - side / 2;
      const bool inside = y >= 0 && y < kHeight && x >= 0 && x < kWidth;
      patches.push_back(inside ? input[((t * kHeight + y) * kWidth + x) * inputs + i % inputs] : 0);
    }
    auto expected = product(patches, weight, taps * inputs);
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += bias[i % kOutputs] + before[i];
    EXPECT_LT(error_of(device().download(output), expected), tolerance())
        << depth << side << inputs;
  }
}

TEST_P(Products, MatmulRunsOnASliceAtSizesThatWouldTakeLargeClusters) {
  const OpenDevices devices = open(4);
  Device& slice = *devices.ranks[3];
  slice.make_current();
  for (const auto& [rows, inner, columns] :
       {std::array{1, 256, 1536}, {64, 256, 256}, {2048, 512, 1024}}) {
    const Tensor input = slice.upload(std::vector(std::size_t(rows) * inner, 0.5F), inner, type());
    const Tensor weight =
        slice.upload(std::vector(std::size_t(columns) * inner, 0.25F), inner, type());
    const Tensor output = slice.tensor(type(), rows, columns);
    slice.kernels().matmul({input, weight, output});
    EXPECT_EQ(slice.download(output),
              std::vector(std::size_t(rows) * columns, static_cast<float>(inner) / 8));
  }
}

SPARSP_ON_EVERY_BACKEND(Products);

}  // namespace
}  // namespace sparsp::testing
