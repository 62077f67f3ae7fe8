#pragma once

#include <map>

#include "models/layers/convolution.hpp"
#include "models/layers/dense_attention.hpp"

// What the VAE's encoder and decoder have in common.

namespace sparsp::wan {

[[nodiscard]] Tensor load_gamma(WeightLoader& loader, const std::string& name, int channels,
                                bool has_time = true);

struct ResidualBlock {
  ResidualBlock(WeightLoader& loader, const std::string& name, int inputs, int outputs);

  Tensor first_norm, second_norm;
  Convolution first, second;
  std::optional<Linear> shortcut;
};

struct MiddleBlock {
  MiddleBlock(WeightLoader& loader, const std::string& name, int width);

  ResidualBlock before;
  Tensor attention_norm;
  Linear attention_in, attention_out;
  ResidualBlock after;
};

/// A few frames on their way through the VAE. The convolutions are causal: each remembers the last
/// frames that it saw, so memory does not grow with the video's length.
class VaeStream {
 public:
  VaeStream(Device& own_device, DType own_type)
      : device(own_device), type(own_type), attention_(own_device) {}

  [[nodiscard]] std::int64_t frame_size() const { return std::int64_t{height} * width; }
  [[nodiscard]] std::int64_t frames() const { return current.rows / frame_size(); }
  /// Memory other than that of `current`.
  [[nodiscard]] Matrix spare(std::int64_t rows, std::int64_t columns) {
    return device.fit(spare_memory_, type, rows, columns);
  }
  void make_current(const Matrix& in_spare);
  /// A copy of `current` in `memory`.
  [[nodiscard]] Matrix save(Buffer& memory) const;

  /// Where a convolution's new frames go: behind room for the frames that it remembers.
  [[nodiscard]] Matrix input_for(const Convolution& convolution, std::int64_t rows);
  /// Takes what was put there.
  void convolve(const Convolution& convolution, const Matrix& output, bool accumulate = false);
  void convolve_to_current(const Convolution& convolution, std::int64_t rows);
  void activate(const Matrix& input, const Tensor& norm, const Matrix& output, bool silu = true);
  void apply(const ResidualBlock& block);
  /// Takes one frame.
  void apply(const MiddleBlock& block);

  Device& device;
  DType type;
  Matrix current;
  int height = 0;
  int width = 0;

 private:
  Buffer current_memory_, spare_memory_, staging_;
  DenseAttention attention_;
  std::map<const Convolution*, Tensor> history_;
};

}  // namespace sparsp::wan
