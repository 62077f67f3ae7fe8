#include "weights/stored_tensor.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "kernels/host_types.hpp"

namespace sparsp {
namespace {

using kernels::Bfloat16;

struct Float16 {
  std::uint16_t bits;

  explicit operator float() const {
    const std::uint32_t magnitude = (bits & 0x7FFFU) << 13U;
    // The product moves the exponent to fp32's bias, and normalises subnormal values too.
    const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
    const std::uint32_t value = (bits & 0x7C00U) == 0x7C00U ? magnitude | 0x7F800000U : finite;
    return std::bit_cast<float>(value | ((bits & 0x8000U) << 16U));
  }
};

template <typename From, typename To>
void convert(const char* from, std::int64_t count, To* to, float factor) {
#pragma omp parallel for simd if (parallel : count > 100'000)
  for (std::int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(&value, from + i * sizeof(From), sizeof(From));
    to[i] = To(static_cast<float>(value) * factor);
  }
}

template <typename From>
void read_as(std::string_view bytes, std::int64_t first, std::int64_t count, kernels::DType to,
             void* out, float factor) {
  const char* from = bytes.data() + first * sizeof(From);
  kernels::with_host_type(
      to, [&]<typename To>(To) { convert<From>(from, count, static_cast<To*>(out), factor); });
}

auto reader_for(const std::string& type) -> decltype(&read_as<float>) {
  if (type == "F32") return read_as<float>;
  if (type == "F16") return read_as<Float16>;
  if (type == "BF16") return read_as<Bfloat16>;
  return nullptr;
}

}  // namespace

std::string describe(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

bool StoredTensor::is_readable() const { return reader_for(type) != nullptr; }

void StoredTensor::read(std::int64_t first, std::int64_t count, kernels::DType to, void* out,
                        float factor) const {
  reader_for(type)(bytes, first, count, to, out, factor);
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
