#include "models/h3/vae.hpp"

#include "support/require.hpp"

namespace sparsp::h3 {
namespace {

constexpr int kTileSide = 16;

std::vector<int> tile_starts(int length) {
  constexpr int kLongestStep = 12;
  const int span = std::max(length - kTileSide, 0);
  const int steps = ceil_div(span, kLongestStep);
  std::vector<int> starts{0};
  // The shorter steps come first.
  for (int step = 0; step < steps; ++step) starts.push_back(starts.back() + (span + step) / steps);
  return starts;
}

/// The last tile that has begun at this place, and how far it has faded in.
std::pair<int, double> leading_tile(const std::vector<int>& starts, double place) {
  const auto index = static_cast<int>(std::ranges::upper_bound(starts, place) - starts.begin()) - 1;
  if (index == 0) return {0, 1};
  return {index,
          std::min(1.0, (place - starts[index]) / (starts[index - 1] + kTileSide - starts[index]))};
}

}  // namespace

// The fallbacks are Diffusers'.
VaeConfig::VaeConfig(const Config& file)
    : channels(file.size("latent_channels", 24, 4096)),
      mean(file.get("latents_mean", std::vector(channels, 0.0F))),
      deviation(file.get("latents_std", std::vector(channels, 1.0F))),
      widths(file.get<std::vector<int>>("block_out_channels", {128, 256, 256, 512, 512, 1024})),
      strides(file.get<std::vector<int>>("spatial_downsample_factors", {2, 2, 2, 2, 1, 1})),
      blocks_per_level(file.size("layers_per_block", 2)),
      groups(file.size("norm_num_groups", 32)),
      group_epsilon(static_cast<float>(file.get("norm_eps", 1e-6))),
      decoder{file.size("decoder_num_attention_heads", 32, 1024),
              file.size("decoder_attention_head_dim", 64), file.size("decoder_num_layers", 36)},
      registers(file.size("decoder_num_register_tokens", 4, 1024)),
      rotary{decoder.head_size, decoder.head_size / 8, file.get("decoder_rope_theta", 100.0)},
      epsilon(static_cast<float>(file.get("decoder_norm_eps", 1e-5))),
      has_fused_projections(file.get("has_fused_projections", false)) {
  decoder.check(file.origin());
  decoder.mlp_width = static_cast<int>(decoder.width()) * file.size("decoder_ffn_mult", 4, 64);
  for (const auto& [key, value] : {std::pair("spatial_downsample_factors", "[2,2,2,2,1,1]"),
                                   {"temporal_downsample_factors", "[1,2,2,1,1,1]"},
                                   {"spatial_padding_mode", R"("reflect")"},
                                   {"decoder_rope_dim_ratio", "0.75"},
                                   {"clip_length", "17"},
                                   {"token_drop", "3"}})
    file.expect(key, value);
  const auto is_whole = [&](int width) {
    return width > 0 && width % groups == 0 && width % 8 == 0;
  };
  require(count_of(mean) == channels && count_of(deviation) == channels &&
              widths.size() == strides.size() && std::ranges::all_of(widths, is_whole),
          "{} describes a VAE whose sizes do not fit each other", file.origin());
}

Tiling::Tiling(int rows, int columns)
    : height(std::min(rows, kTileSide)),
      width(std::min(columns, kTileSide)),
      tops_(tile_starts(rows)),
      lefts_(tile_starts(columns)) {
  for (int row = 0; row < count_of(tops_); ++row) {
    for (int column = 0; column < count_of(lefts_); ++column)
      tiles.push_back({row, column, tops_[row], lefts_[column]});
  }
}

// A tile fades in over the one above, and the result over the one to its left.
float Tiling::share(const Tile& tile, double y, double x) const {
  const auto [row, down] = leading_tile(tops_, tile.top + y);
  const auto [column, across] = leading_tile(lefts_, tile.left + x);
  if (tile.column == column - 1) return tile.row == row ? static_cast<float>(1 - across) : 0;
  if (tile.column != column) return 0;
  return static_cast<float>(across * (tile.row == row ? down : tile.row == row - 1 ? 1 - down : 0));
}

}  // namespace sparsp::h3
