#pragma once

#include <filesystem>
#include <vector>

#include "support/axes.hpp"
#include "support/numbers.hpp"
#include "weights/stored_tensor.hpp"

namespace sparsp {

/// How a family's latents become tokens, and how Diffusers lays them out.
struct LatentFormat {
  int channels = 16;
  Axes patch{1, 2, 2};       ///< Latent cells to a token.
  bool frames_lead = false;  ///< [1, frames, channels, ...] rather than [1, channels, frames, ...].
  int audio_channels = 0;    ///< For each step of each of the sound's two sides.

  bool operator==(const LatentFormat&) const = default;

  /// A token's values are ordered by row, column and channel.
  [[nodiscard]] int token_values() const { return volume_of(patch) * channels; }
};

/// A video's latents, kept token by token as the transformer takes and gives them, so that no step
/// has to reorder them. Those of its sound follow, as [side][step][channel].
class Latents {
 public:
  Latents(const Axes& grid, const LatentFormat& format, int audio_steps = 0);

  bool operator==(const Latents&) const = default;

  [[nodiscard]] std::span<float> values() { return values_; }
  [[nodiscard]] std::span<const float> values() const { return values_; }
  [[nodiscard]] std::span<float> audio() { return values().subspan(picture_values()); }
  [[nodiscard]] std::span<const float> audio() const { return values().subspan(picture_values()); }
  /// Latent frames, rows and columns.
  [[nodiscard]] const Axes& size() const { return size_; }
  [[nodiscard]] const Axes& grid() const { return grid_; }
  [[nodiscard]] int channels() const { return format_.channels; }

  /// As normal_noise(), after the noise of that many keyframes too.
  void draw_noise(std::uint64_t seed, int earlier = 0, int keyframes = 0);
  void load(const std::filesystem::path& file);
  /// The latent frames, rows and columns in such a file.
  [[nodiscard]] static Axes size_in(const std::filesystem::path& file, const LatentFormat& format);
  /// The values as a file holds them.
  [[nodiscard]] std::vector<float> planes() const;
  /// The same for other values of this shape.
  void write_planes(std::span<const float> values, std::span<float> planes) const;
  void assign_planes(std::span<const float> planes);
  [[nodiscard]] Shape file_shape() const;
  /// Likewise, as [side][channel][step].
  [[nodiscard]] std::vector<float> audio_planes() const;
  [[nodiscard]] Shape audio_shape() const { return {2, format_.audio_channels, audio_steps_}; }

  /// The first frame of tokens, whose values come first.
  [[nodiscard]] Latents first_frame() const;
  /// The rows of tokens from `first` up to `end`, in every frame.
  [[nodiscard]] Latents strip(int first, int end) const;
  /// [rows * columns][channels]
  [[nodiscard]] std::vector<float> frame(int index) const;
  /// Takes the same, for `count` of the channels.
  void set_frame(int index, std::span<const float> cells, int first_channel, int count);
  /// Overwrites the first channels of the frames from `first_frame` on with all of `part`.
  void overlay(const Latents& part, int first_frame = 0);

 private:
  [[nodiscard]] std::size_t picture_values() const {
    return std::size_t{1} * volume_of(size_) * channels();
  }
  [[nodiscard]] std::size_t place_in_audio_planes(std::size_t own) const;
  [[nodiscard]] std::size_t offset_of(int cell) const;
  /// Calls `visit` for each value, with its place here and in a file.
  void pair_places(const auto& visit) const;

  Axes grid_, size_;
  LatentFormat format_;
  int audio_steps_;
  std::vector<float> values_;
};

}  // namespace sparsp
