#pragma once

#include "models/architecture.hpp"
#include "models/h3/positions.hpp"
#include "support/config.hpp"

namespace sparsp::h3 {

constexpr int kPixelsPerLatent = 16;
constexpr int kFramesPerLatent = 4;
/// ImageNet's, of levels from 0 to 1.
constexpr std::array kPixelMean{0.485F, 0.456F, 0.406F};
constexpr std::array kPixelDeviation{0.229F, 0.224F, 0.225F};

struct VaeConfig {
  explicit VaeConfig(const Config& file);

  int channels;
  std::vector<float> mean, deviation;  ///< [channel]
  std::vector<int> widths, strides;    ///< [level of the encoder]
  int blocks_per_level, groups;
  float group_epsilon;
  TransformerSizes decoder;
  int registers;
  Rotary rotary;
  float epsilon;
  bool has_fused_projections;  ///< Each head's query, key and value lie together, as in ComfyUI's.
};

/// The VAE was trained on overlapping tiles, so they are part of its result. All is in latent
/// cells.
class Tiling {
 public:
  struct Tile {
    int row, column;  ///< Among the tiles.
    int top, left;
  };

  Tiling(int rows, int columns);

  /// The tile's share in the result at a place within it, which may lie between cells.
  [[nodiscard]] float share(const Tile& tile, double y, double x) const;

  int height, width;  ///< Of every tile.
  std::vector<Tile> tiles;

 private:
  std::vector<int> tops_, lefts_;
};

[[nodiscard]] std::unique_ptr<DecoderWeights> load_decoder(WeightLoader& loader,
                                                           const VaeConfig& config);

/// Checks the encoder's tensors, and returns how many values they have.
std::int64_t check_encoder(const WeightSet& weights, const VaeConfig& config);
/// `pixels` are [row][column][RGB] in -1..1, of the size of `frame`, which gets their latents.
void encode_frame(WeightLoader& loader, Device& device, const VaeConfig& config,
                  std::span<const float> pixels, Latents& frame);

}  // namespace sparsp::h3
