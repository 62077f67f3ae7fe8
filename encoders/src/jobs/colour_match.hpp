#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace sparsp {

/// A gain and an offset for each of R, G and B, which give one frame the mean and the contrast of
/// another.
class ColourMatch {
 public:
  ColourMatch(std::span<const std::uint8_t> from, std::span<const std::uint8_t> to);

  [[nodiscard]] std::vector<std::uint8_t> apply(std::span<const std::uint8_t> rgb) const;

 private:
  std::array<std::array<std::uint8_t, 256>, 3> levels_{};
};

}  // namespace sparsp
