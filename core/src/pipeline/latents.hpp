#pragma once

#include <filesystem>
#include <vector>

#include "sparsity/token_order.hpp"
#include "support/pending_file.hpp"
#include "weights/stored_tensor.hpp"

namespace sparsp {

/// A video's latents, kept token by token as the transformer takes and gives them, so that no step
/// has to reorder them.
class Latents {
 public:
  /// `patch` is the latent cells to a token.
  Latents(const Axes& grid, const Axes& patch, int channels);

  [[nodiscard]] std::span<float> values() { return values_; }
  [[nodiscard]] std::span<const float> values() const { return values_; }
  /// Latent frames, rows and columns.
  [[nodiscard]] const Axes& size() const { return size_; }

  void draw_noise(std::uint64_t seed);
  /// The files hold [1, channels, frames, rows, columns].
  void load(const std::filesystem::path& file);
  void save(PendingFile& file) const;

  /// The first frame of tokens, whose values come first.
  [[nodiscard]] Latents first_frame() const;
  /// [rows * columns][channels]
  [[nodiscard]] std::vector<float> frame(int index) const;

 private:
  [[nodiscard]] std::size_t offset_of(int cell) const;
  [[nodiscard]] Shape file_shape() const { return {1, channels_, size_[0], size_[1], size_[2]}; }
  void assign_planes(const std::vector<float>& planes);

  Axes grid_, patch_, size_;
  int channels_;
  std::vector<float> values_;
};

}  // namespace sparsp
