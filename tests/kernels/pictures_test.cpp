#include "tests/support/backends.hpp"

namespace sparsp::testing {
namespace {

using kernels::Enlargement;

class Pictures : public OnEveryBackend {};

TEST_P(Pictures, ResampleEnlargesAndThenAddsABorder) {
  for (int variant = 0; variant < 8; ++variant) {
    const std::int64_t channels = variant % 2 == 0 ? 3 : 8;
    const bool unfolds = variant / 2 % 2 == 1;
    const bool repeats_edges = variant >= 4;
    const auto x = random(channels * 6 * 4);  // 2 x 3 pixels, of four corners
    const Tensor output = device().tensor(type(), std::int64_t{7} * 9, channels);
    ops().resample({device().upload(x, 4 * channels, type()), 3, output,
                    unfolds ? Enlargement::unfold : Enlargement::repeat, 1, 2, repeats_edges});
    std::vector<float> expected;
    for (std::int64_t i = 0; i < output.rows * channels; ++i) {
      const std::int64_t row = std::clamp<std::int64_t>(i / channels / 9 - 1, 0, 3);
      const std::int64_t column = std::clamp<std::int64_t>(i / channels % 9 - 1, 0, 5);
      const bool is_inside = i / channels == (row + 1) * 9 + column + 1;
      const std::int64_t corner = unfolds ? row % 2 * 2 + column % 2 : 0;
      expected.push_back(
          is_inside || repeats_edges
              ? x[((row / 2 * 3 + column / 2) * 4 + corner) * channels + i % channels]
              : 0);
    }
    EXPECT_EQ(device().download(output), expected) << variant;
  }
}

TEST_P(Pictures, GroupNormSpansAllPixelsAndTakesACoarseModulation) {
  constexpr std::int64_t kSide = 36;
  constexpr std::int64_t kChannels = 24;
  auto x = random(kSide * kSide * kChannels);
  for (float& value : x) value = float(kernels::Bfloat16(value + 3));
  const auto vectors = random(2 * kChannels);
  const auto coarse = random(kChannels * 2 * 9 * 9);
  const Tensor input = device().upload(x, kChannels, type());
  const Tensor table = device().upload(vectors, kChannels, DType::f32);
  const Tensor affine = device().tensor(DType::f32, 2, kChannels);
  const Tensor output = device().tensor(type(), input.rows, kChannels);
  const Buffer sums =
      device().allocate(2 * sizeof(double) * kernels::MeasureGroups::kMostParts * kChannels);
  ops().measure_groups({input, 4, table.floats(), table.floats() + kChannels, 1e-6F,
                        affine.floats(), sums.as<double>()});
  ops().resample({.input = input,
                  .width = kSide,
                  .output = output,
                  .affine = affine.floats(),
                  .modulation = device().upload(coarse, 2 * kChannels, type()),
                  .coarseness = 2,
                  .silu = true});

  std::array<double, 4> means{};
  std::array<double, 4> variances{};
  const double count = static_cast<double>(x.size()) / 4;
  for (std::size_t i = 0; i < x.size(); ++i) means[i % kChannels / 6] += x[i] / count;
  for (std::size_t i = 0; i < x.size(); ++i)
    variances[i % kChannels / 6] += std::pow(x[i] - means[i % kChannels / 6], 2) / count;
  std::vector<double> expected;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t channel = i % kChannels;
    const double normed =
        (x[i] - means[channel / 6]) / std::sqrt(variances[channel / 6] + 1e-6) * vectors[channel] +
        vectors[kChannels + channel];
    const float* own =
        &coarse[(i / kChannels / kSide / 4 * 9 + i / kChannels % kSide / 4) * 2 * kChannels +
                channel];
    const double value = normed * own[0] + own[kChannels];
    expected.push_back(value / (1 + std::exp(-value)));
  }
  EXPECT_LT(error_of(device().download(output), expected), tolerance());
}

SPARSP_ON_EVERY_BACKEND(Pictures);

}  // namespace
}  // namespace sparsp::testing
