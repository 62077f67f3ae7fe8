#pragma once

#include <cstdint>
#include <span>

// Of two frames of packed 8-bit RGB that have one size.

namespace sparsp {

constexpr int kSsimWindow = 11;

[[nodiscard]] double mean_squared_error(std::span<const std::uint8_t> a,
                                        std::span<const std::uint8_t> b);
/// At most 100 dB, since JSON has no infinity for equal frames.
[[nodiscard]] double psnr_of(double mean_squared_error);
/// Wang et al.'s, averaged over the channels. Both sides must be at least kSsimWindow.
[[nodiscard]] double ssim(std::span<const std::uint8_t> a, std::span<const std::uint8_t> b,
                          int width);

}  // namespace sparsp
