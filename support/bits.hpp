#pragma once

#include <bit>
#include <cstdint>
#include <span>

namespace sparsp {

using Bits = std::span<const std::uint64_t>;

[[nodiscard]] inline std::uint64_t bit(int index) { return std::uint64_t{1} << (index % 64); }
[[nodiscard]] inline bool has_bit(Bits bits, int index) {
  return (bits[index / 64] & bit(index)) != 0;
}
inline void set_bit(std::span<std::uint64_t> bits, int index) { bits[index / 64] |= bit(index); }

inline void unite(std::span<std::uint64_t> into, Bits other) {
  for (std::size_t i = 0; i < other.size(); ++i) into[i] |= other[i];
}

[[nodiscard]] inline int count_common(Bits first, Bits second) {
  int count = 0;
  for (std::size_t i = 0; i < first.size(); ++i) count += std::popcount(first[i] & second[i]);
  return count;
}

[[nodiscard]] inline int count_bits(Bits bits) { return count_common(bits, bits); }

template <typename Visit>
void for_each_bit(std::uint64_t word, const Visit& visit) {
  for (; word != 0; word &= word - 1) visit(std::countr_zero(word));
}

template <typename Visit>
void for_each_bit(Bits bits, const Visit& visit) {
  for (int i = 0; i < std::ssize(bits); ++i) {
    for_each_bit(bits[i], [&](int index) { visit(64 * i + index); });
  }
}

}  // namespace sparsp
