#include "models/layers/grouped_vae.hpp"

#include <bit>

namespace sparsp {
namespace {

/// Which of `count` frames stands behind `frame` of `stretched`. Of an odd number, the first stands
/// alone.
int source_frame(int frame, int stretched, int count) {
  if (stretched % 2 == 0) return frame * count / stretched;
  return frame == 0 ? 0 : 1 + (frame - 1) * (count - 1) / (stretched - 1);
}

}  // namespace

GroupedVae::GroupedVae(const GroupedVaeWeights& weights, Device& device, const Latents& latents)
    : weights_(weights),
      device_(device),
      latents_(latents),
      type_(weights.first.weight.type),
      affine_(device.tensor(DType::f32, 2, std::ranges::max(weights.config.widths))),
      sums_(device.allocate(2 * sizeof(double) * kernels::MeasureGroups::kMostParts *
                            affine_.columns)),
      attention_(device) {}

GroupedVae::Video GroupedVae::video(Buffer& memory, const Axes& size, std::int64_t channels) {
  return {device_.fit(memory, type_, std::int64_t{size[0]} * size[1] * size[2], channels), size};
}

std::function<kernels::Resample(int)> GroupedVae::reader_of(const Video& input, const Norm* norm) {
  constexpr float kEpsilon = 1e-6F;
  const std::int64_t channels = input.pixels.columns;
  Video modulation;
  if (norm != nullptr) {
    device_.kernels().measure_groups({input.pixels, weights_.config.groups,
                                      norm->affine.weight.floats(), norm->affine.bias.floats(),
                                      kEpsilon, affine_.floats(), sums_.as<double>()});
    if (!norm->modulation.empty()) modulation = video(modulation_, cells_.size, 2 * channels);
    for (int i = 0; i < count_of(norm->modulation); ++i)
      norm->modulation[i].apply(device_, cells_.pixels,
                                modulation.pixels.column_range(i * channels, channels));
  }
  return [=, this](int frame) {
    kernels::Resample copy{.input = input.frame(frame),
                           .width = input.size[2],
                           .affine = norm != nullptr ? affine_.floats() : nullptr};
    if (modulation.pixels) {
      copy.modulation = modulation.frame(source_frame(frame, input.size[0], cells_.size[0]));
      copy.coarseness = std::countr_zero(static_cast<unsigned>(input.size[2] / cells_.size[2]));
    }
    return copy;
  };
}

// The input is normalised, enlarged and padded a few frames at a time, so that it is never held
// twice.
void GroupedVae::convolve(const Convolution& convolution, const Video& input, const Norm* norm,
                          const Video& output, bool accumulate) {
  constexpr std::int64_t kMostStagedValues = std::int64_t{1} << 30U;
  const bool is_hunyuan = weights_.config.is_hunyuan();
  const auto read = reader_of(input, norm);
  const int border = is_hunyuan ? 1 : 0;
  const int past = convolution.kernel[0] - 1;
  const int frames = output.size[0];
  Axes size{0, output.size[1] + 2 * border, output.size[2] + 2 * border};
  const std::int64_t widest = std::max(input.pixels.columns, output.pixels.columns);
  const auto at_once = static_cast<int>(
      std::clamp<std::int64_t>(kMostStagedValues / widest / size[1] / size[2] - past, 1, frames));
  Tensor& history = history_[&convolution];
  Video staged;
  for (int first = 0; first < frames; first += at_once) {
    size[0] = past + std::min(at_once, frames - first);
    staged = video(staging_, size, input.pixels.columns);
    for (int slot = 0; slot < size[0]; ++slot) {
      const int frame = first + slot - past;
      const Matrix place = staged.frame(slot);
      if (frame < 0 && history) {
        device_.copy(place.data, history.at((past + frame) * place.rows), place.bytes(),
                     Lane::compute);
        continue;
      }
      kernels::Resample copy = read(source_frame(std::max(frame, 0), frames, input.size[0]));
      copy.output = place;
      copy.enlargement = output.size[2] > input.size[2] ? kernels::Enlargement::repeat
                                                        : kernels::Enlargement::none;
      copy.before = copy.after = border;
      copy.repeats_edges = true;
      copy.silu = norm != nullptr;
      device_.kernels().resample(copy);
    }
    const Matrix start = output.frame(first);
    device_.kernels().convolve({staged.pixels, convolution.weight, convolution.bias,
                                start.row_range(0, (size[0] - past) * start.rows), size[1], size[2],
                                convolution.kernel, accumulate, !is_hunyuan});
  }
  if (is_hunyuan || past == 0) return;
  if (!history)
    history = device_.tensor(type_, std::int64_t{past} * size[1] * size[2], input.pixels.columns);
  device_.copy(history.data, staged.frame(size[0] - past).data, history.bytes(), Lane::compute);
}

void GroupedVae::convolve_to_current(const Convolution& convolution, const Norm* norm,
                                     const Axes& size) {
  const Video output = video(spare_, size, convolution.weight.rows);
  convolve(convolution, current_, norm, output);
  std::swap(current_memory_, spare_);
  current_ = output;
}

void GroupedVae::apply(const GroupedVaeWeights::Block& block) {
  const Video inner = video(spare_, current_.size, block.first.weight.rows);
  convolve(block.first, current_, &block.first_norm, inner);
  if (block.shortcut) {
    current_.pixels = block.shortcut->apply(
        device_, current_.pixels, video(shortcut_, current_.size, inner.pixels.columns).pixels);
    std::swap(current_memory_, shortcut_);
  }
  convolve(block.second, inner, &block.second_norm, current_, true);
}

// One head, as wide as the features. A frame sees itself and those before it.
void GroupedVae::apply(const GroupedVaeWeights::Attention& attention) {
  const std::int64_t width = current_.pixels.columns;
  const auto read = reader_of(current_, &attention.norm);
  const Video normed = video(spare_, current_.size, width);
  const Video parts = video(staging_, current_.size, 3 * width);
  for (int frame = 0; frame < current_.size[0]; ++frame) {
    kernels::Resample copy = read(frame);
    const Matrix own = copy.output = normed.frame(frame);
    device_.kernels().resample(copy);
    const Matrix queries =
        attention.query.apply(device_, own, parts.frame(frame).column_range(0, width));
    attention.key.apply(device_, own, parts.frame(frame).column_range(width, width));
    attention.value.apply(device_, own, parts.frame(frame).column_range(2 * width, width));
    const Matrix seen = parts.pixels.row_range(0, (frame + 1) * own.rows);
    attention_.attend(
        {queries, seen.column_range(width, width), seen.column_range(2 * width, width), own});
  }
  const Matrix update =
      attention.out.apply(device_, normed.pixels, parts.pixels.column_range(0, width));
  device_.kernels().elementwise(
      {kernels::Operation::add, current_.pixels, update, current_.pixels});
}

std::vector<Matrix> GroupedVae::decode(int first, int count) {
  std::vector<float> values;
  for (int frame = first; frame < first + count; ++frame) {
    for (const float value : latents_.frame(frame))
      values.push_back(value / weights_.config.scaling);
  }
  current_ = cells_ =
      video(cell_memory_, {count, latents_.size()[1], latents_.size()[2]}, latents_.channels());
  device_.write(values, cells_.pixels);
  if (weights_.latent_in)
    current_.pixels = weights_.latent_in->apply(
        device_, cells_.pixels, video(current_memory_, cells_.size, latents_.channels()).pixels);
  convolve_to_current(weights_.first, nullptr, current_.size);
  apply(weights_.before_attention);
  if (weights_.attention) apply(*weights_.attention);
  apply(weights_.after_attention);
  for (const GroupedVaeWeights::Level& level : weights_.levels) {
    for (const GroupedVaeWeights::Block& block : level.blocks) apply(block);
    const auto& enlarger = level.enlarger;
    if (!enlarger) continue;
    const auto [frames, rows, columns] = current_.size;
    const int doubled = 2 * frames - (weights_.config.is_hunyuan() ? 1 : frames % 2);
    convolve_to_current(*enlarger, nullptr,
                        {level.doubles_time ? doubled : frames, 2 * rows, 2 * columns});
  }
  convolve_to_current(weights_.last, &weights_.last_norm, current_.size);
  std::vector<Matrix> frames(current_.size[0]);
  for (int frame = 0; frame < count_of(frames); ++frame) frames[frame] = current_.frame(frame);
  return frames;
}

}  // namespace sparsp
