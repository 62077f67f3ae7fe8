#include <fmt/core.h>

#include <numbers>
#include <utility>

#include "models/h3/block.hpp"
#include "models/h3/vae.hpp"

namespace sparsp::h3 {
namespace {

// Seven latent frames are decoded together, and the next seven start five on. Of their 28 frames,
// 17 are shown, and the last five fade out under the next clip's first.
constexpr int kClipLatents = 7;
constexpr int kClipStride = 5;
constexpr int kShownFrames = 17;
constexpr int kFadedFrames = 5;
constexpr int kHiddenFrames = 3;  // before each of those two runs

/// A token gives [frame][row][column][RGB].
constexpr int kRowValues = 3 * kPixelsPerLatent;
constexpr int kTokenValues = kFramesPerLatent * kPixelsPerLatent * kRowValues;

Block load_decoder_block(WeightLoader& loader, const VaeConfig& config, const std::string& prefix) {
  const std::int64_t width = config.decoder.width();
  const int size = config.decoder.head_size;
  const std::vector<int> paired = config.rotary.order();
  const auto projection = [&](const char* name, int part) {
    const int parts = config.has_fused_projections ? 3 : 1;
    std::vector<int> rows(width);
    for (int row = 0; row < width; ++row)
      rows[row] =
          (row / size * parts + part % parts) * size + (part < 2 ? paired[row % size] : row % size);
    return Linear(loader, prefix + (parts > 1 ? "attn.to_qkv" : name), {parts * width, width},
                  loader.type(), loader.type(), {rows, {}});
  };
  const std::int64_t hidden = config.decoder.mlp_width;
  return {.attention_norm = loader.vector(prefix + "norm1.weight", width),
          .query = projection("attn.to_q", 0),
          .key = projection("attn.to_k", 1),
          .value = projection("attn.to_v", 2),
          .out = {loader, prefix + "attn.to_out.0", {width, width}, loader.type(), DType::f32},
          .mlp_norm = loader.vector(prefix + "norm2.weight", width),
          .mlp = {{loader, prefix + "ff.gate", {hidden, width}},
                  {loader, prefix + "ff.value", {hidden, width}},
                  {loader, prefix + "ff.net.2", {width, hidden}, loader.type(), DType::f32}},
          .attention_gain = loader.vector(prefix + "scale1", width),
          .mlp_gain = loader.vector(prefix + "scale2", width)};
}

struct VitWeights final : DecoderWeights {
  VitWeights(WeightLoader& loader, const VaeConfig& sizes)
      : config(sizes),
        type(loader.type()),
        mixer(loader, "post_quant_conv", {sizes.channels, sizes.channels, 1, 1, 1}, DType::f32,
              DType::f32),
        in(loader, "decoder.proj_in", {sizes.decoder.width(), sizes.channels}, DType::f32,
           DType::f32),
        out(loader, "decoder.proj_out", {kTokenValues, sizes.decoder.width()}, type, DType::f32,
            {channels_last(3, kTokenValues / 3), {}}),
        registers(loader.matrix("decoder.register_tokens",
                                {1, sizes.registers, sizes.decoder.width()}, DType::f32)),
        last_norm(loader, "decoder.norm_out", sizes.decoder.width()) {
    for (int index = 0; index < sizes.decoder.layers; ++index)
      blocks.push_back(
          load_decoder_block(loader, sizes, fmt::format("decoder.transformer_blocks.{}.", index)));
    pixels_per_latent = kPixelsPerLatent;
    longest_run = kShownFrames + kFadedFrames;
    takes_bands = true;
  }

  [[nodiscard]] std::unique_ptr<Decoder> start(Device& device, const Latents& latents,
                                               Band band) const override;

  VaeConfig config;
  DType type;
  Linear mixer, in, out;
  Tensor registers;
  NormWeights last_norm;
  std::vector<Block> blocks;
};

/// Decodes the tiles that reach into its band, and blends them token by token.
class VitDecoder final : public Decoder {
 public:
  VitDecoder(const VitWeights& weights, Device& device, const Latents& latents, Band band)
      : weights_(weights),
        device_(device),
        latents_(latents),
        band_(band),
        rows_(latents.size()[1]),
        columns_(latents.size()[2]),
        tiling_(rows_, columns_),
        tile_{kClipLatents, tiling_.height, tiling_.width},
        // The last token is zeros.
        run_(device, weights.type, weights.config.decoder,
             volume_of(tile_) + weights.config.registers + 1, weights.config.epsilon),
        cells_(device.tensor(DType::f32, volume_of(tile_), latents.channels())),
        mixed_(device.tensor(DType::f32, cells_.rows, cells_.columns)),
        patches_(device.tensor(DType::f32, cells_.rows, kTokenValues)),
        canvas_(device.tensor(DType::f32, std::int64_t{kClipLatents} * rows_,
                              std::int64_t{columns_} * kTokenValues)),
        frames_(device.tensor(
            DType::f32, std::int64_t{kShownFrames + kFadedFrames + 1} * rows_ * kPixelsPerLatent,
            std::int64_t{columns_} * kRowValues)) {
    rotation_ = weights.config.rotary.table(device, run_.state().rows, [&](std::int64_t row) {
      Rotary::Position position{};
      for (int axis = 0; axis < 3 && row < cells_.rows; ++axis)
        position[axis] =
            2 * std::numbers::pi *
            ((2.0 * coordinates_of(static_cast<int>(row), tile_)[axis] + 1) / tile_[axis] - 1);
      return position;
    });
    for (const Tiling::Tile& tile : tiling_.tiles) {
      if (tile.top * kPixelsPerLatent < band.end &&
          (tile.top + tiling_.height) * kPixelsPerLatent > band.first)
        tiles_.emplace_back(tile, shares_of(tile));
    }
    constants_ =
        device.made(DType::f32, kFadedFrames + 2, frames_.columns, [&](std::span<float> rows) {
          for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
            const std::int64_t row = i / frames_.columns;
            rows[i] = row <= kFadedFrames ? static_cast<float>(row) / kFadedFrames
                                          : 2 * kPixelMean.at(i % 3) - 1;
          }
        });
  }

  std::vector<Matrix> decode_next() override {
    using kernels::Operation;
    const int count = latents_.size()[0];
    const int first = std::exchange(next_, next_ + kClipStride);
    if (first > 0 && first + kClipLatents - kClipStride >= count) return {};
    kernels::Kernels& ops = device_.kernels();
    device_.clear(canvas_.data, canvas_.bytes());
    const std::vector<float> clip = cells_from(first);
    for (const auto& [tile, shares] : tiles_) add_tile(clip, tile, shares);
    // A lone latent frame is a preview.
    const int shown =
        count == 1 ? 1 : kShownFrames + (first + kClipLatents >= count ? kFadedFrames : 0);
    std::vector<Matrix> bands;
    for (int index = 0; index < kShownFrames + kFadedFrames; ++index) {
      const Matrix frame = unfold(index);
      if (first > 0 && index < kFadedFrames) {
        const Matrix old = frame_at(kShownFrames + index);
        ops.elementwise({Operation::multiply, frame, constants_.row_range(index, 1), frame});
        ops.elementwise(
            {Operation::multiply, old, constants_.row_range(kFadedFrames - index, 1), old});
        ops.elementwise({Operation::add, frame, old, frame});
      }
      const Matrix band = frame.row_range(band_.first, band_.end - band_.first);
      if (index < shown) bands.push_back(band.reshaped(band.rows * band.columns / 3, 3));
    }
    return bands;
  }

 private:
  [[nodiscard]] Matrix frame_at(std::int64_t index) const {
    return frames_.row_range(index * rows_ * kPixelsPerLatent,
                             std::int64_t{rows_} * kPixelsPerLatent);
  }

  /// For one latent frame of the tile. They also bring the colours to their scale.
  [[nodiscard]] Tensor shares_of(const Tiling::Tile& tile) const {
    return device_.made(DType::f32, 1, std::int64_t{kTokenValues} * tile_[1] * tile_[2],
                        [&](std::span<float> shares) {
                          constexpr double kSide = kPixelsPerLatent;
#pragma omp parallel for
                          for (int token = 0; token < tile_[1] * tile_[2]; ++token) {
                            const auto [unused, row, column] = coordinates_of(token, tile_);
                            for (int pixel = 0; pixel < kTokenValues / 3; ++pixel) {
                              const auto [frame, y, x] = coordinates_of(
                                  pixel, {kFramesPerLatent, kPixelsPerLatent, kPixelsPerLatent});
                              const float share =
                                  tiling_.share(tile, row + y / kSide, column + x / kSide);
                              for (int colour = 0; colour < 3; ++colour)
                                shares[token * kTokenValues + 3 * pixel + colour] =
                                    2 * kPixelDeviation.at(colour) * share;
                            }
                          }
                        });
  }

  /// [frame][row][column][channel] on the VAE's own scale. The last frame fills a short clip.
  [[nodiscard]] std::vector<float> cells_from(int first) const {
    const VaeConfig& config = weights_.config;
    std::vector<float> cells;
    device_.feed([&] {
      for (int frame = first; frame < first + kClipLatents; ++frame) {
        for (const float value : latents_.frame(std::min(frame, latents_.size()[0] - 1))) {
          const std::size_t channel = cells.size() % config.channels;
          cells.push_back(value * config.deviation[channel] + config.mean[channel]);
        }
      }
    });
    return cells;
  }

  void add_tile(const std::vector<float>& clip, const Tiling::Tile& tile, const Matrix& shares) {
    using kernels::Operation;
    device_.feed([&] {
      std::vector<float> own;
      for (int row = 0; row < kClipLatents * tile_[1]; ++row) {
        const std::int64_t cell =
            (row / tile_[1] * rows_ + tile.top + row % tile_[1]) * columns_ + tile.left;
        std::copy_n(&clip[cell * cells_.columns], tile_[2] * cells_.columns,
                    std::back_inserter(own));
      }
      device_.write(own, cells_);
    });
    const Matrix& state = run_.state();
    device_.clear(state.data, state.bytes());
    weights_.in.apply(device_, weights_.mixer.apply(device_, cells_, mixed_),
                      state.row_range(0, cells_.rows));
    device_.copy(state.at(cells_.rows), weights_.registers.data, weights_.registers.bytes(),
                 Lane::compute);
    for (const Block& block : weights_.blocks) run_.apply(block, rotation_);
    weights_.out.apply(device_,
                       run_.normalize(weights_.last_norm.weight, weights_.last_norm.bias)
                           .row_range(0, cells_.rows),
                       patches_);
    const Matrix by_frame = patches_.reshaped(kClipLatents, shares.columns);
    device_.kernels().elementwise({Operation::multiply, by_frame, shares, by_frame});
    const Matrix by_row = patches_.reshaped(std::int64_t{kClipLatents} * tile_[1],
                                            std::int64_t{kTokenValues} * tile_[2]);
    for (std::int64_t frame = 0; frame < kClipLatents; ++frame) {
      const Matrix place =
          canvas_.row_range(frame * rows_ + tile.top, tile_[1])
              .column_range(std::int64_t{kTokenValues} * tile.left, by_row.columns);
      device_.kernels().elementwise(
          {Operation::add, place, by_row.row_range(frame * tile_[1], tile_[1]), place});
    }
  }

  /// Takes a frame from the tokens, one of their rows of pixels at a time.
  Matrix unfold(int index) {
    using kernels::Operation;
    const std::int64_t decoded = index + (index < kShownFrames ? 1 : 2) * kHiddenFrames;
    const std::int64_t tokens = std::int64_t{rows_} * columns_;
    const Matrix source =
        canvas_.row_range(decoded / kFramesPerLatent * rows_, rows_).reshaped(tokens, kTokenValues);
    const Matrix lines = frame_at(kShownFrames + kFadedFrames).row_range(0, rows_);
    const Matrix by_token_row = frame_at(index).reshaped(rows_, kPixelsPerLatent * lines.columns);
    for (std::int64_t y = 0; y < kPixelsPerLatent; ++y) {
      device_.kernels().elementwise(
          {Operation::copy,
           source.column_range((decoded % kFramesPerLatent * kPixelsPerLatent + y) * kRowValues,
                               kRowValues),
           {},
           lines.reshaped(tokens, kRowValues)});
      device_.kernels().elementwise({Operation::add, lines,
                                     constants_.row_range(kFadedFrames + 1, 1),
                                     by_token_row.column_range(y * lines.columns, lines.columns)});
    }
    return frame_at(index);
  }

  const VitWeights& weights_;
  Device& device_;
  const Latents& latents_;
  Band band_;
  int rows_, columns_;  ///< Of latent cells.
  Tiling tiling_;
  Axes tile_;
  BlockRun run_;
  Tensor cells_, mixed_, patches_, canvas_, frames_, rotation_;
  Tensor constants_;  ///< The shares of a fade, and then the colours' offset.
  std::vector<std::pair<Tiling::Tile, Tensor>> tiles_;
  int next_ = 0;
};

std::unique_ptr<Decoder> VitWeights::start(Device& device, const Latents& latents,
                                           Band band) const {
  return std::make_unique<VitDecoder>(*this, device, latents, band);
}

}  // namespace

std::unique_ptr<DecoderWeights> load_decoder(WeightLoader& loader, const VaeConfig& config) {
  return std::make_unique<VitWeights>(loader, config);
}

}  // namespace sparsp::h3
