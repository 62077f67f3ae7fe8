#include "pipeline/latents.hpp"

#include <cmath>

#include "sampling/noise.hpp"
#include "support/require.hpp"
#include "weights/safetensors.hpp"

namespace sparsp {

Latents::Latents(const Axes& grid, const Axes& patch, int channels)
    : grid_(grid),
      patch_(patch),
      size_{grid[0] * patch[0], grid[1] * patch[1], grid[2] * patch[2]},
      channels_(channels),
      values_(element_count(file_shape())) {}

std::size_t Latents::offset_of(int cell) const {
  const auto [frame, row, column] = coordinates_of(cell, size_);
  const std::size_t token =
      index_of({frame / patch_[0], row / patch_[1], column / patch_[2]}, grid_);
  const int within = index_of({frame % patch_[0], row % patch_[1], column % patch_[2]}, patch_);
  return (token * volume_of(patch_) + within) * channels_;
}

void Latents::assign_planes(const std::vector<float>& planes) {
  const int cells = volume_of(size_);
  for (int cell = 0; cell < cells; ++cell) {
    float* channels = &values_[offset_of(cell)];
    for (std::ptrdiff_t c = 0; c < channels_; ++c) channels[c] = planes[c * cells + cell];
  }
}

void Latents::draw_noise(std::uint64_t seed) { assign_planes(normal_noise(seed, values_.size())); }

void Latents::load(const std::filesystem::path& file) {
  const SafetensorsFile contents(file);
  const auto found = contents.tensors.find("latents");
  require(found != contents.tensors.end() && found->second.is_readable(),
          "{} has no floating-point tensor named \"latents\"", file.string());
  require(found->second.shape == file_shape(),
          "the latents in {} have shape {}, but this video needs {}", file.string(),
          describe(found->second.shape), describe(file_shape()));
  assign_planes(found->second.floats());
  require(std::ranges::all_of(values_, [](float x) { return std::isfinite(x); }),
          "the latents in {} hold a NaN or an infinity", file.string());
}

void Latents::save(PendingFile& file) const {
  const int cells = volume_of(size_);
  std::vector<float> planes(values_.size());
  for (int cell = 0; cell < cells; ++cell) {
    const float* channels = &values_[offset_of(cell)];
    for (std::ptrdiff_t c = 0; c < channels_; ++c) planes[c * cells + cell] = channels[c];
  }
  write_safetensors(file, {{"latents", file_shape(), planes}},
                    {{"format", "pt"}, {"sparsp_latents_version", "1"}});
  file.commit();
}

Latents Latents::first_frame() const {
  Latents first({1, grid_[1], grid_[2]}, patch_, channels_);
  std::copy_n(values_.begin(), first.values_.size(), first.values_.begin());
  return first;
}

std::vector<float> Latents::frame(int index) const {
  const int cells = size_[1] * size_[2];
  std::vector<float> pixels;
  for (int cell = index * cells; cell < (index + 1) * cells; ++cell) {
    const float* channels = &values_[offset_of(cell)];
    pixels.insert(pixels.end(), channels, channels + channels_);
  }
  return pixels;
}

}  // namespace sparsp
