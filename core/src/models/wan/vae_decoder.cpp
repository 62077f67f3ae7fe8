#include "models/wan/vae_decoder.hpp"

#include <fmt/core.h>

#include <utility>

#include "device/table_stream.hpp"
#include "models/wan/vae_stream.hpp"

namespace sparsp::wan {
namespace {

using kernels::Enlargement;

struct DecoderLevel {
  DecoderLevel(WeightLoader& loader, const VaeConfig& config, int index) {
    const int depth = config.levels() - 1 - index;
    const std::string name = fmt::format("decoder.up_blocks.{}.", index);
    const int width = config.decoder_base * config.multiples[depth];
    const int inputs = index == 0 ? width
                                  : config.decoder_base * config.multiples[depth + 1] /
                                        (config.is_residual ? 1 : 2);
    for (int block = 0; block <= config.blocks_per_level; ++block)
      blocks.emplace_back(loader, fmt::format("{}resnets.{}", name, block),
                          block == 0 ? inputs : width, width);
    if (depth == 0) return;
    const std::string enlarger = name + (config.is_residual ? "upsampler." : "upsamplers.0.");
    if (config.halves_time[depth - 1])
      in_time.emplace(loader, enlarger + "time_conv", width, 2 * width, Shape{3, 1, 1});
    in_space.emplace(loader, enlarger + "resample.1", width, config.is_residual ? width : width / 2,
                     Shape{3, 3});
    if (!config.is_residual) return;
    const std::int64_t places = in_time ? 8 : 4;
    shortcut = loader.made(places * width, inputs, [&](std::span<float> matrix) {
      for (std::int64_t row = 0; row < places * width; ++row)
        matrix[row * inputs + (row % width * places + row / width) * inputs / (places * width)] = 1;
    });
  }

  std::vector<ResidualBlock> blocks;
  std::optional<Convolution> in_time, in_space;
  /// Picks the channel of the level's input for each [frame][row][column][channel] that it becomes.
  Tensor shortcut;
};

/// Patches are stored by colour, column and row, and come out by row, column and colour.
Convolution::Ends patch_ends(int patch) {
  if (patch == 1) return Convolution::to_colours();
  return {false, {0, 4, 8, -1, 2, 6, 10, -1, 1, 5, 9, -1, 3, 7, 11, -1}};
}

struct VaeDecoderWeights final : DecoderWeights {
  VaeDecoderWeights(WeightLoader& loader, const VaeConfig& sizes)
      : config(sizes),
        latent_in(loader, "post_quant_conv", {sizes.channels, sizes.channels, 1, 1, 1}),
        first(loader, "decoder.conv_in", sizes.channels,
              sizes.decoder_base * sizes.multiples.back(), {3, 3, 3}),
        middle(loader, "decoder.mid_block", sizes.decoder_base * sizes.multiples.back()),
        last_norm(load_gamma(loader, "decoder.norm_out", sizes.decoder_base * sizes.multiples[0])),
        last(loader, "decoder.conv_out", sizes.decoder_base * sizes.multiples[0],
             3 * sizes.patch * sizes.patch, {3, 3, 3}, patch_ends(sizes.patch)) {
    for (int index = 0; index < sizes.levels(); ++index) levels.emplace_back(loader, sizes, index);
    pixels_per_latent = sizes.stride()[1];
    longest_run = sizes.stride()[0];
    takes_bands = true;
  }

  [[nodiscard]] std::unique_ptr<Decoder> start(Device& device, const Latents& latents,
                                               Band band) const override;

  VaeConfig config;
  Linear latent_in;
  Convolution first;
  MiddleBlock middle;
  std::vector<DecoderLevel> levels;
  Tensor last_norm;
  Convolution last;
};

class VaeDecoder final : public Decoder, VaeStream {
 public:
  VaeDecoder(const VaeDecoderWeights& weights, Device& own_device, const Latents& latents,
             Band band)
      : VaeStream(own_device, weights.first.weight.type),
        weights_(weights),
        latents_(latents),
        bands_(weights.levels.size(),
               {band.first / weights.config.patch, band.end / weights.config.patch}),
        tables_(own_device) {
    // Each convolution reaches one row further, and the last level has one more at its end.
    for (int level = count_of(bands_) - 1; level > 0; --level) {
      const int reach =
          2 * count_of(weights.levels[level].blocks) + (level + 1 == count_of(bands_) ? 2 : 1);
      bands_[level - 1] = {
          std::max(bands_[level].first - reach, 0) / 2,
          ceil_div(std::min(bands_[level].end + reach, latents.size()[1] << level), 2)};
    }
  }

  std::vector<Matrix> decode_next() override {
    if (next_ == latents_.size()[0]) return {};
    enter(latents_.frame(next_));
    apply(weights_.middle);
    for (std::size_t index = 0; index < bands_.size(); ++index) {
      const DecoderLevel& level = weights_.levels[index];
      const Matrix input = level.shortcut ? save(level_input_) : Matrix();
      for (const ResidualBlock& block : level.blocks) apply(block);
      enlarge(level, bands_[index], input);
    }
    activate(current, weights_.last_norm, input_for(weights_.last, current.rows));
    convolve_to_current(weights_.last, current.rows);
    ++next_;
    std::vector<Matrix> pictures(frames());
    for (int frame = 0; frame < count_of(pictures); ++frame)
      pictures[frame] = band_of(current, frame, bands_.back());
    if (weights_.config.patch == 1) return pictures;
    const std::int64_t pixels = 4 * pictures[0].rows;
    const Matrix unfolded = spare(pixels * frames(), current.columns / 4);
    for (int frame = 0; frame < count_of(pictures); ++frame) {
      const Matrix large = unfolded.row_range(frame * pixels, pixels);
      device.kernels().resample(
          {std::exchange(pictures[frame], large), width, large, Enlargement::unfold});
    }
    return pictures;
  }

 private:
  [[nodiscard]] Matrix band_of(const Matrix& all, std::int64_t frame, Band band) const {
    return all.row_range((frame * height + band.first - top_) * width,
                         std::int64_t{band.end - band.first} * width);
  }

  void enter(std::vector<float> cells) {
    const VaeConfig& config = weights_.config;
    for (std::size_t i = 0; i < cells.size(); ++i)
      cells[i] =
          cells[i] * config.deviation[i % config.channels] + config.mean[i % config.channels];
    top_ = 0;
    height = latents_.size()[1];
    width = latents_.size()[2];
    const Matrix input = spare(frame_size(), config.channels);
    const Matrix sent{tables_.send({bytes_of(cells)})[0], DType::f32, input.rows, input.columns};
    device.kernels().elementwise({kernels::Operation::copy, sent, {}, input});
    weights_.latent_in.apply(device, input, input_for(weights_.first, frame_size()));
    convolve_to_current(weights_.first, frame_size());
  }

  void enlarge(const DecoderLevel& level, Band kept, const Matrix& level_input) {
    if (!level.in_space) return;
    const std::int64_t channels = current.columns;
    // The first frame is not doubled, and is no part of this convolution's history either.
    if (level.in_time && next_ > 0) {
      device.copy(input_for(*level.in_time, current.rows).data, current.data, current.bytes(),
                  Lane::compute);
      convolve_to_current(*level.in_time, current.rows);
    }
    // Doubling left each pair of frames side by side in the channels.
    const std::int64_t abreast = current.columns / channels;
    const std::int64_t count = abreast * frames();
    const std::int64_t pixels = std::int64_t{kept.end - kept.first} * width;
    const Matrix large = input_for(*level.in_space, 4 * count * pixels);
    const Matrix output = spare(large.rows, level.in_space->weight.rows);
    for (std::int64_t frame = 0; frame < count; ++frame) {
      const Rows rows{4 * frame * pixels, 4 * pixels};
      const Matrix small = band_of(current, frame / abreast, kept)
                               .column_range(frame % abreast * channels, channels);
      device.kernels().resample({small, width, rows.of(large), Enlargement::repeat});
      if (!level.shortcut) continue;
      const std::int64_t half = !level.in_time ? 0 : next_ == 0 ? 1 : frame % 2;
      const Matrix picked = device.fit(picked_, type, pixels, 4 * channels);
      device.kernels().matmul({band_of(level_input, frame / abreast, kept),
                               level.shortcut.row_range(half * picked.columns, picked.columns),
                               picked});
      device.kernels().resample({picked, width, rows.of(output), Enlargement::unfold});
    }
    top_ = 2 * kept.first;
    height = 2 * (kept.end - kept.first);
    width *= 2;
    convolve(*level.in_space, output, bool(level.shortcut));
    make_current(output);
  }

  const VaeDecoderWeights& weights_;
  const Latents& latents_;
  std::vector<Band> bands_;  ///< [level]: the rows of its blocks' output that are needed.
  TableStream tables_;
  int next_ = 0;
  int top_ = 0;
  Buffer level_input_, picked_;
};

std::unique_ptr<Decoder> VaeDecoderWeights::start(Device& device, const Latents& latents,
                                                  Band band) const {
  return std::make_unique<VaeDecoder>(*this, device, latents, band);
}

}  // namespace

std::unique_ptr<DecoderWeights> load_decoder(WeightLoader& loader, const VaeConfig& config) {
  return std::make_unique<VaeDecoderWeights>(loader, config);
}

}  // namespace sparsp::wan
