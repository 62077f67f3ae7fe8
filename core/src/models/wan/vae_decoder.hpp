#pragma once

#include <map>

#include "device/table_stream.hpp"
#include "models/wan/vae_weights.hpp"

namespace sparsp::wan {

/// Decodes one video, a latent frame at a time. The convolutions are causal: each remembers the
/// last two frames that it saw, so memory does not grow with the video's length.
class VaeDecoder {
 public:
  /// Rows of pixels, from `first` up to `end`.
  struct Band {
    int first = 0;
    int end = 0;
  };

  /// `rows` and `columns` are the latents'. Each level computes only the rows that `band` depends
  /// on, so bands need nothing from each other, and join without a seam.
  VaeDecoder(const DecoderWeights& weights, Device& device, int rows, int columns, Band band);

  /// Takes [rows * columns][channels] as the sampler leaves them. Returns the band of one or more
  /// frames, with RGB in -1..1 as the first three columns; they last until the next call.
  [[nodiscard]] std::vector<Matrix> decode_next(std::vector<float> latents);

 private:
  [[nodiscard]] std::int64_t frame_size() const { return std::int64_t{height_} * width_; }
  [[nodiscard]] Matrix borrow(Buffer& buffer, std::int64_t rows, std::int64_t columns);
  [[nodiscard]] Matrix spare(std::int64_t rows, std::int64_t columns);
  [[nodiscard]] Matrix band_of(std::int64_t frame, Band band) const;
  void make_current(const Matrix& in_spare);

  [[nodiscard]] Matrix input_for(const Convolution& convolution, std::int64_t rows);
  void convolve(const Convolution& convolution, const Matrix& output, bool accumulate = false);
  [[nodiscard]] Matrix convolve_to_spare(const Convolution& convolution, std::int64_t rows);
  void activate(const Matrix& input, const Tensor& norm, const Matrix& output, bool silu = true);
  void apply(const ResidualBlock& block);
  void attend();
  void enlarge(const DecoderLevel& level, Band kept);

  const DecoderWeights& weights_;
  Device& device_;
  DType type_;
  int rows_, columns_;
  std::vector<Band> bands_;  ///< [level]: the rows of its output that are needed.
  TableStream latents_;
  int top_ = 0, height_ = 0, width_ = 0;
  bool is_first_frame_ = true;
  Matrix current_;
  Buffer current_memory_, spare_memory_, staging_;
  Tensor logits_, attention_weights_;
  std::map<const Convolution*, Tensor> history_;
};

}  // namespace sparsp::wan
