#include "weights/stored_tensor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "kernels/cpu/unpack.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

using kernels::DType;
using kernels::Encoding;

/// In the order of Encoding.
constexpr std::array<std::string_view, 15> kEncodingNames{
    "F32",  "F16",  "BF16", "F8_E4M3", "F8_E5M2", "Q8_0", "Q4_0", "Q4_1",
    "Q5_0", "Q5_1", "Q2_K", "Q3_K",    "Q4_K",    "Q5_K", "Q6_K"};

}  // namespace

std::string describe(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::optional<std::int64_t> checked_element_count(const Shape& shape) {
  constexpr std::int64_t kMost = std::int64_t{1} << 48U;
  std::int64_t bound = 1;  // a size of 0 must not hide a huge one
  for (const std::int64_t size : shape) {
    if (size < 0 || size > kMost / bound) return std::nullopt;
    bound *= std::max<std::int64_t>(size, 1);
  }
  return element_count(shape);
}

bool StoredTensor::is_readable() const { return std::ranges::count(kEncodingNames, type) > 0; }

Encoding StoredTensor::encoding() const {
  const auto* found = std::ranges::find(kEncodingNames, type);
  if (found == kEncodingNames.end()) reject("SparSP cannot read tensors of type {}", type);
  return static_cast<Encoding>(found - kEncodingNames.begin());
}

void StoredTensor::read(std::int64_t first, std::int64_t count, DType to, void* out,
                        float factor) const {
  const Encoding kind = encoding();
  const kernels::BlockLayout layout = layout_of(kind);
  const Encoding unchanged = to == DType::f32    ? Encoding::f32
                             : to == DType::bf16 ? Encoding::bf16
                                                 : Encoding::e4m3;
  if (kind == unchanged && scale * factor == 1) {
    copy(layout.bytes_of(first), layout.bytes_of(count), out);
    return;
  }
  const std::int64_t skipped = first % layout.values;
  const char* blocks = bytes.data() + layout.bytes_of(first - skipped);
  if (skipped == 0 && count % layout.values == 0) {
    kernels::cpu::unpack({blocks, kind, scale * factor, {out, to, 1, count}});
    return;
  }
  std::vector<float> whole(round_up<std::int64_t>(skipped + count, layout.values));
  kernels::cpu::unpack({blocks, kind, scale, {whole.data(), DType::f32, 1, std::ssize(whole)}});
  kernels::cpu::unpack({&whole[skipped], Encoding::f32, factor, {out, to, 1, count}});
}

void StoredTensor::copy(std::size_t first, std::size_t count, void* out) const {
  constexpr std::size_t kPiece = 1U << 20U;
#pragma omp parallel for if (count > kPiece)
  for (std::size_t done = 0; done < count; done += kPiece)
    bytes.copy(static_cast<char*>(out) + done, std::min(kPiece, count - done), first + done);
}

std::int64_t StoredTensor::row_size() const {
  return shape.empty() ? 1 : element_count({shape.begin() + 1, shape.end()});
}

StoredTensor StoredTensor::row_range(std::int64_t first, std::int64_t count) const {
  const kernels::BlockLayout layout = layout_of(encoding());
  StoredTensor slice = *this;
  slice.shape.at(0) = count;
  slice.bytes =
      bytes.substr(layout.bytes_of(first * row_size()), layout.bytes_of(count * row_size()));
  return slice;
}

std::vector<float> StoredTensor::rows(std::span<const int> indices) const {
  const std::int64_t width = shape.back();
  std::vector<float> values(indices.size() * width);
  for (std::size_t i = 0; i < indices.size(); ++i)
    read(indices[i] * width, width, DType::f32, &values[i * width]);
  return values;
}

float StoredTensor::largest() const {
  constexpr std::int64_t kAtOnce = 4096;
  const std::int64_t count = element_count(shape);
  float result = 0;
#pragma omp parallel for reduction(max : result)
  for (std::int64_t first = 0; first < count; first += kAtOnce) {
    std::array<float, kAtOnce> values{};
    read(first, std::min(kAtOnce, count - first), kernels::DType::f32, values.data());
#pragma omp simd reduction(max : result)
    for (std::int64_t i = 0; i < kAtOnce; ++i) result = std::max(result, std::abs(values[i]));
  }
  return result;
}

std::vector<float> StoredTensor::floats() const {
  std::vector<float> values(element_count(shape));
  read(0, std::ssize(values), kernels::DType::f32, values.data());
  return values;
}

}  // namespace sparsp
