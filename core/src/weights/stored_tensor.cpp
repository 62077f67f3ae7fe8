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
#include "weights/nvfp4.hpp"

namespace sparsp {
namespace {

using kernels::DType;
using kernels::Encoding;

/// In the order of Encoding.
constexpr std::array<std::string_view, 16> kEncodingNames{
    "F32",  "F16",  "BF16", "F8_E4M3", "F8_E5M2", "I8",   "Q8_0", "Q4_0",
    "Q4_1", "Q5_0", "Q5_1", "Q2_K",    "Q3_K",    "Q4_K", "Q5_K", "Q6_K"};

void read_row_wise(const StoredTensor& tensor, std::int64_t first, std::int64_t count, DType to,
                   std::byte* out) {
  const std::int64_t width = tensor.row_size();
  const auto unpack_rows = [&](std::int64_t row, const kernels::Matrix& output) {
    if (tensor.nvfp4) {
      unpack_nvfp4(tensor, row, output);
      return;
    }
    kernels::cpu::unpack(
        {.blocks = tensor.bytes.data() + layout_of(tensor.encoding()).bytes_of(row * width),
         .encoding = tensor.encoding(),
         .scale = tensor.scale,
         .output = output,
         .row_scales = tensor.row_scales ? &(*tensor.row_scales)[row] : nullptr,
         .rotation_group = tensor.rotation_group});
  };
  while (count > 0) {
    const std::int64_t skipped = first % width;
    std::int64_t done = count / width * width;
    if (skipped == 0 && done > 0) {
      unpack_rows(first / width, {out, to, done / width, width});
    } else {
      done = std::min(count, width - skipped);
      std::vector<std::byte> row(width * size_of(to));
      unpack_rows(first / width, {row.data(), to, 1, width});
      std::copy_n(&row[skipped * size_of(to)], done * size_of(to), out);
    }
    first += done;
    count -= done;
    out += done * size_of(to);
  }
}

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

bool StoredTensor::is_readable() const {
  return nvfp4 || std::ranges::count(kEncodingNames, type) > 0;
}

Encoding StoredTensor::encoding() const {
  if (nvfp4) return Encoding::bf16;
  const auto* found = std::ranges::find(kEncodingNames, type);
  if (found == kEncodingNames.end()) reject("SparSP cannot read tensors of type {}", type);
  return static_cast<Encoding>(found - kEncodingNames.begin());
}

bool StoredTensor::can_be_unpacked() const {
  return is_quantised(encoding()) && row_size() % std::max(layout_of(encoding()).values, 8) == 0 &&
         rotation_group <= kernels::kLargestRotationGroup;
}

void StoredTensor::read(std::int64_t first, std::int64_t count, DType to, void* out) const {
  const Encoding kind = encoding();
  if (is_row_wise()) {
    read_row_wise(*this, first, count, to, static_cast<std::byte*>(out));
    return;
  }
  const kernels::BlockLayout layout = layout_of(kind);
  const Encoding unchanged = to == DType::f32 ? Encoding::f32 : Encoding::bf16;
  if (kind == unchanged && scale == 1) {
    copy(layout.bytes_of(first), layout.bytes_of(count), out);
    return;
  }
  const std::int64_t skipped = first % layout.values;
  const char* blocks = bytes.data() + layout.bytes_of(first - skipped);
  if (skipped == 0 && count % layout.values == 0) {
    kernels::cpu::unpack({blocks, kind, scale, {out, to, 1, count}});
    return;
  }
  std::vector<float> whole(round_up<std::int64_t>(skipped + count, layout.values));
  kernels::cpu::unpack({blocks, kind, scale, {whole.data(), DType::f32, 1, std::ssize(whole)}});
  kernels::cpu::unpack({&whole[skipped], Encoding::f32, 1, {out, to, 1, count}});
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
  const auto bytes_of = [&](std::int64_t rows) {
    return nvfp4 ? rows * row_size() / 2 : layout.bytes_of(rows * row_size());
  };
  slice.bytes = bytes.substr(bytes_of(first), bytes_of(count));
  slice.first_row += first;
  if (row_scales) {
    const auto start = row_scales->begin() + first;
    slice.row_scales = std::make_shared<std::vector<float>>(start, start + count);
  }
  return slice;
}

std::vector<float> StoredTensor::rows(std::span<const int> indices) const {
  const std::int64_t width = shape.back();
  std::vector<float> values(indices.size() * width);
  for (std::size_t i = 0; i < indices.size(); ++i)
    read(indices[i] * width, width, DType::f32, &values[i * width]);
  return values;
}

bool StoredTensor::is_finite() const {
  const std::int64_t count = element_count(shape);
  if (count == 0) return true;
  const std::int64_t at_once = is_row_wise() ? row_size() : 4096;
  std::int64_t others = 0;
#pragma omp parallel reduction(+ : others) if (count > at_once)
  {
    std::vector<float> values(at_once);
#pragma omp for
    for (std::int64_t first = 0; first < count; first += at_once) {
      const std::int64_t part = std::min(at_once, count - first);
      read(first, part, DType::f32, values.data());
#pragma omp simd reduction(+ : others)
      for (std::int64_t i = 0; i < part; ++i) others += std::isfinite(values[i]) ? 0 : 1;
    }
  }
  return others == 0;
}

std::vector<float> StoredTensor::floats() const {
  std::vector<float> values(element_count(shape));
  read(0, std::ssize(values), kernels::DType::f32, values.data());
  return values;
}

}  // namespace sparsp
