#include "sampling/latents.hpp"

#include "sampling/noise.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "weights/weight_file.hpp"

namespace sparsp {
namespace {

const StoredTensor& latents_in(const WeightFile& contents, const std::filesystem::path& file,
                               const char* name = "latents") {
  const auto found = contents.tensors.find(name);
  require(found != contents.tensors.end() && found->second.is_readable(),
          "{} has no floating-point tensor named \"{}\"", file.string(), name);
  return found->second;
}

}  // namespace

Latents::Latents(const Axes& grid, const LatentFormat& format, int audio_steps)
    : grid_(grid),
      size_{grid[0] * format.patch[0], grid[1] * format.patch[1], grid[2] * format.patch[2]},
      format_(format),
      audio_steps_(audio_steps),
      values_(picture_values() + element_count(audio_shape())) {}

Shape Latents::file_shape() const {
  return format_.frames_lead ? Shape{1, size_[0], channels(), size_[1], size_[2]}
                             : Shape{1, channels(), size_[0], size_[1], size_[2]};
}

std::size_t Latents::offset_of(int cell) const {
  const Axes& patch = format_.patch;
  const auto [frame, row, column] = coordinates_of(cell, size_);
  const std::size_t token = index_of({frame / patch[0], row / patch[1], column / patch[2]}, grid_);
  const int within = index_of({frame % patch[0], row % patch[1], column % patch[2]}, patch);
  return (token * volume_of(patch) + within) * channels();
}

void Latents::pair_places(const auto& visit) const {
  const std::size_t plane = format_.frames_lead ? size_[1] * size_[2] : volume_of(size_);
  const int cells = volume_of(size_);
#pragma omp parallel for if (cells > 10'000)
  for (int cell = 0; cell < cells; ++cell) {
    const std::size_t own = offset_of(cell);
    const std::size_t in_file = cell / plane * channels() * plane + cell % plane;
    for (int c = 0; c < channels(); ++c) visit(own + c, in_file + c * plane);
  }
}

void Latents::assign_planes(std::span<const float> planes) {
  pair_places([&](std::size_t own, std::size_t in_file) { values_[own] = planes[in_file]; });
}

void Latents::draw_noise(std::uint64_t seed, int earlier, int keyframes) {
  const std::size_t skipped = picture_values() / grid_[0] * keyframes;
  const std::vector<float> noise = normal_noise(seed, skipped + values_.size(), earlier);
  assign_planes(std::span(noise).subspan(skipped));
  std::ranges::copy(std::span(noise).last(audio().size()), audio().begin());
}

std::size_t Latents::place_in_audio_planes(std::size_t own) const {
  const auto [side, step, channel] =
      coordinates_of(static_cast<int>(own), {2, audio_steps_, format_.audio_channels});
  return index_of({side, channel, step}, {2, format_.audio_channels, audio_steps_});
}

std::vector<float> Latents::audio_planes() const {
  std::vector<float> planes(audio().size());
  for (std::size_t i = 0; i < planes.size(); ++i) planes[place_in_audio_planes(i)] = audio()[i];
  return planes;
}

void Latents::load(const std::filesystem::path& file) {
  const WeightFile contents(file);
  const auto read = [&](const char* name, const Shape& shape) {
    const StoredTensor& stored = latents_in(contents, file, name);
    require(stored.shape == shape, "the {} in {} have shape {}, but this video needs {}", name,
            file.string(), describe(stored.shape), describe(shape));
    return stored.floats();
  };
  assign_planes(read("latents", file_shape()));
  if (audio_steps_ > 0) {
    const std::vector<float> planes = read("audio_latents", audio_shape());
    for (std::size_t i = 0; i < planes.size(); ++i) audio()[i] = planes[place_in_audio_planes(i)];
  }
  require(are_finite(values_), "the latents in {} hold a NaN or an infinity", file.string());
}

Axes Latents::size_in(const std::filesystem::path& file, const LatentFormat& format) {
  constexpr std::int64_t kMostCellsAlongASide = 1 << 16;
  const Shape shape = latents_in(WeightFile(file), file).shape;
  require(shape.size() == 5 && shape[0] == 1 &&
              shape[format.frames_lead ? 2 : 1] == format.channels && std::ranges::min(shape) > 0 &&
              std::ranges::max(shape) <= kMostCellsAlongASide,
          "the latents in {} have shape {}, but this model's are one video with {} channels; name "
          "the model that made them",
          file.string(), describe(shape), format.channels);
  return {static_cast<int>(shape[format.frames_lead ? 1 : 2]), static_cast<int>(shape[3]),
          static_cast<int>(shape[4])};
}

std::vector<float> Latents::planes() const {
  std::vector<float> planes(picture_values());
  write_planes(values_, planes);
  return planes;
}

void Latents::write_planes(std::span<const float> values, std::span<float> planes) const {
  pair_places([&](std::size_t own, std::size_t in_file) { planes[in_file] = values[own]; });
}

Latents Latents::strip(int first, int end) const {
  Latents part({grid_[0], end - first, grid_[2]}, format_);
  const std::size_t row = std::size_t{1} * grid_[2] * format_.token_values();
  for (int frame = 0; frame < grid_[0]; ++frame)
    std::copy_n(&values_[(frame * grid_[1] + first) * row], (end - first) * row,
                &part.values_[row * frame * (end - first)]);
  return part;
}

Latents Latents::first_frame() const {
  Latents first({1, grid_[1], grid_[2]}, format_);
  std::copy_n(values_.begin(), first.values_.size(), first.values_.begin());
  return first;
}

std::vector<float> Latents::frame(int index) const {
  const int cells = size_[1] * size_[2];
  std::vector<float> pixels;
  for (int cell = index * cells; cell < (index + 1) * cells; ++cell) {
    const float* values = &values_[offset_of(cell)];
    pixels.insert(pixels.end(), values, values + channels());
  }
  return pixels;
}

void Latents::set_frame(int index, std::span<const float> cells, int first_channel, int count) {
  const int size = size_[1] * size_[2];
  for (int cell = 0; cell < size; ++cell)
    std::copy_n(&cells[std::size_t{1} * cell * count], count,
                &values_[offset_of(index * size + cell) + first_channel]);
}

void Latents::overlay(const Latents& part, int first_frame) {
  float* first = &values_[picture_values() / grid_[0] * first_frame];
  const std::size_t count = part.channels();
  for (std::size_t cell = 0; cell < part.values_.size() / count; ++cell)
    std::copy_n(&part.values_[cell * count], count, first + cell * channels());
}

}  // namespace sparsp
