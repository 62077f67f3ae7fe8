#pragma once

#include "sparsity/token_order.hpp"
#include "support/config.hpp"

namespace sparsp::wan {

struct VaeConfig {
  explicit VaeConfig(const Config& file);

  [[nodiscard]] int levels() const { return count_of(multiples); }
  /// Frames, rows and columns of pixels to one latent. The first latent frame gives one frame.
  [[nodiscard]] Axes stride() const;

  int channels;
  int blocks_per_level;  ///< The encoder's; the decoder has one more.
  int encoder_base, decoder_base;
  std::vector<int> multiples;     ///< Of the bases, from the pixels inwards.
  std::vector<bool> halves_time;  ///< Likewise, for each level but the last.
  bool is_residual;               ///< Wan2.2's: with shortcuts around the levels.
  int patch;                      ///< Pixels along a side that the outermost level takes as one.
  std::vector<float> mean, deviation;
};

}  // namespace sparsp::wan
