#pragma once

#include <cstdint>
#include <span>
#include <vector>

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

/// Of two videos, frame by frame. The means need a frame.
struct VideoScores {
  void add(std::span<const std::uint8_t> a, std::span<const std::uint8_t> b, int width);

  [[nodiscard]] double mean_psnr() const;  ///< That of the mean squared error.
  [[nodiscard]] double mean_ssim() const;
  [[nodiscard]] std::size_t worst_frame() const;

  std::vector<double> errors;
  std::vector<double> ssims;
};

}  // namespace sparsp
