#include "tests/support/backends.hpp"

namespace sparsp::testing {
namespace {

class Adapters : public OnEveryBackend {};

TEST_P(Adapters, AHadamardProductMergesUnderGainsByRow) {
  constexpr std::int64_t kRows = 5;
  for (const std::int64_t columns : {7, 4104}) {
    const auto before = random(kRows * columns);
    const auto delta = random(kRows * columns);
    const auto outer = random(kRows * columns);
    const auto gains = random(kRows);
    const Tensor weight = device().upload(before, columns, type());
    ops().merge_delta({.weight = weight,
                       .delta = device().upload(delta, columns, type()),
                       .outer = device().upload(outer, columns, type()),
                       .scale = 0.25F,
                       .strength = 0.5F,
                       .row_gains = device().upload(gains, kRows, DType::f32).floats()});
    std::vector<double> expected(before.size());
    for (std::size_t i = 0; i < expected.size(); ++i)
      expected[i] = (before[i] + gains[i / columns] * (before[i] + 0.25 * delta[i] * outer[i])) / 2;
    EXPECT_LT(error_of(device().download(weight), expected), tolerance()) << columns;
  }
}

TEST_P(Adapters, PartOfAKroneckerProductMergesUnderGainsByColumn) {
  constexpr int kFirstRow = 3;
  constexpr std::int64_t kRows = 8;
  for (const std::int64_t width : {5, 16}) {
    const std::int64_t columns = 2 * width;
    const auto before = random(kRows * columns);
    const auto outer = random(6);  // 3 by 2
    const auto delta = random(4 * width);
    const auto gains = random(columns);
    const Tensor weight = device().upload(before, columns, type());
    ops().merge_delta({.weight = weight,
                       .delta = device().upload(delta, width, type()),
                       .outer = device().upload(outer, 2, type()),
                       .is_kronecker = true,
                       .first_row = kFirstRow,
                       .column_gains = device().upload(gains, columns, DType::f32).floats()});
    std::vector<double> expected(before.size());
    for (std::int64_t i = 0; i < kRows * columns; ++i) {
      const std::int64_t row = kFirstRow + i / columns;
      const std::int64_t column = i % columns;
      const double product =
          double{outer[row / 4 * 2 + column / width]} * delta[row % 4 * width + column % width];
      expected[i] = gains[column] * (before[i] + product);
    }
    EXPECT_LT(error_of(device().download(weight), expected), tolerance()) << width;
  }
}

SPARSP_ON_EVERY_BACKEND(Adapters);

}  // namespace
}  // namespace sparsp::testing
