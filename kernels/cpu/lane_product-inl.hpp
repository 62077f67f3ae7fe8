// Highway's guard, which lets this be included once for each instruction set.
#if defined(SPARSP_LANE_PRODUCT) == defined(HWY_TARGET_TOGGLE)
#ifdef SPARSP_LANE_PRODUCT
#undef SPARSP_LANE_PRODUCT
#else
#define SPARSP_LANE_PRODUCT
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>

HWY_BEFORE_NAMESPACE();
namespace sparsp::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Queries lie along the vector lanes throughout. The softmax then needs no sums across lanes, and
// keys and values are only ever broadcast, so they are used as they lie.
constexpr std::ptrdiff_t kQueries = 64;
constexpr int kProductRows = 4;

using Floats = hn::CappedTag<float, 16>;
constexpr std::ptrdiff_t kLanes = hn::MaxLanes(Floats());
constexpr int kProductVectors = kLanes == 16 ? 4 : 2;  // what the register file holds

struct Scalars {
  const float* data;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t depth_stride;
};

/// out[row][query] = keep[query] * out[row][query] + sum over d of a[row][d] * b[d][query],
/// for kProductRows rows and kProductVectors vectors of queries.
template <bool Accumulate>
HWY_INLINE void multiply_panel(Scalars a, const float* b, int depth, const float* keep,
                               float* out) {
  const Floats tag;
  std::array<std::array<hn::Vec<Floats>, kProductVectors>, kProductRows> sums;
#pragma GCC unroll 4
  for (int r = 0; r < kProductRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kProductVectors; ++v) {
      sums[r][v] = Accumulate ? hn::Mul(hn::Load(tag, out + r * kQueries + v * kLanes),
                                        hn::Load(tag, keep + v * kLanes))
                              : hn::Zero(tag);
    }
  }
  for (int d = 0; d < depth; ++d) {
#pragma GCC unroll 4
    for (int r = 0; r < kProductRows; ++r) {
      const auto scalar = hn::Set(tag, a.data[r * a.row_stride + d * a.depth_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kProductVectors; ++v) {
        sums[r][v] = hn::MulAdd(scalar, hn::Load(tag, b + d * kQueries + v * kLanes), sums[r][v]);
      }
    }
  }
#pragma GCC unroll 4
  for (int r = 0; r < kProductRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kProductVectors; ++v) {
      hn::Store(sums[r][v], tag, out + r * kQueries + v * kLanes);
    }
  }
}

template <bool Accumulate>
void multiply(Scalars a, int rows, const float* b, int depth, const float* keep, float* out) {
  for (std::ptrdiff_t query = 0; query < kQueries; query += kProductVectors * kLanes) {
    for (int row = 0; row < rows; row += kProductRows) {
      multiply_panel<Accumulate>({a.data + row * a.row_stride, a.row_stride, a.depth_stride},
                                 b + query, depth, keep + query, out + row * kQueries + query);
    }
  }
}

}  // namespace sparsp::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
