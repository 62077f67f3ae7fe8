#pragma once

#include "models/component.hpp"
#include "weights/weight_loader.hpp"

namespace sparsp::h3 {

/// BigVGAN. It is small and needs fp32, so it runs on the CPU while the cards decode the picture.
class AudioDecoder {
 public:
  /// Checks every tensor against the config.
  explicit AudioDecoder(const Component& files);

  /// One side's samples in -1..1, from its latents as [step][channel].
  [[nodiscard]] std::vector<float> decode(std::span<const float> latents,
                                          const std::function<void()>& check_cancelled) const;

  WeightSet weights;
  int channels, sample_rate;
  std::int64_t parameters = 0;

 private:
  class Run;

  int inner_width_, first_width_;
  std::vector<int> rates_, kernels_, block_kernels_;
  std::vector<std::vector<double>> dilations_;
  std::vector<float> mean_, deviation_;
};

}  // namespace sparsp::h3
