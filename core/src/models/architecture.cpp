#include "models/architecture.hpp"

#include <cmath>
#include <numeric>

#include "support/require.hpp"

namespace sparsp {

void TransformerSizes::check(const std::string& origin) const {
  require(head_size == 64 || head_size == 128,
          "\"attention_head_dim\" in {} is {}; the attention kernels take 64 or 128", origin,
          head_size);
}

Arithmetic TransformerSizes::on_gpu(Precision precision) const {
  // Published models are at least 1536 wide. A toy would gain no time for its error.
  constexpr int kFullWidth = 1024;
  const bool can = std::gcd(mlp_width, own_token_width) % kernels::Int8Rows::kColumnStep == 0;
  require(can || precision != Precision::int8,
          "int8 needs an MLP whose width is a multiple of {}, but this model's is {}",
          kernels::Int8Rows::kColumnStep, mlp_width);
  return {precision == Precision::fp32 ? DType::f32 : DType::bf16,
          precision == Precision::int8 ||
              (precision == Precision::automatic && can && width() >= kFullWidth)};
}

bool TransformerSizes::runs_in_int8(Precision precision, const Device& device) const {
  return on_gpu(precision).is_int8 && (precision == Precision::int8 || !device.is_cpu());
}

int Architecture::latent_frames_of(int frames) const {
  return least_latent_frames +
         (frames - least_frames) / frame_multiple * ceil_div(frame_multiple, vae_stride[0]);
}

int Architecture::frames_of(int latent_frames) const {
  return least_frames + (latent_frames - least_latent_frames) * frame_multiple /
                            ceil_div(frame_multiple, vae_stride[0]);
}

int Architecture::audio_steps(const Axes& grid) const {
  if (latents.audio_channels == 0) return 0;
  return static_cast<int>(
      std::lround(1.0 * kAudioStepsASecond * frames_of(grid[0]) / defaults.fps.value_or(1)));
}

Sequence Architecture::sequence_for(const Axes& grid, int text_tokens,
                                    const std::vector<int>& clean_frames) const {
  TokenStream video{.grid = grid,
                    .origin = Axes{},
                    .timesteps = std::vector<int>(grid[0]),
                    .input_width = volume_of(latents.patch) * input_channels,
                    .output_width = latents.token_values()};
  for (const int frame : clean_frames) video.timesteps.at(frame) = 1;
  Sequence sequence{{video}};
  if (latents.audio_channels > 0) {
    sequence.streams.push_back({.kind = StreamKind::audio,
                                .grid = {1, 2, audio_steps(grid)},
                                .timesteps = {1},
                                .input_width = latents.audio_channels,
                                .output_width = latents.audio_channels});
  }
  if (text_tokens > 0) sequence.streams.push_back({StreamKind::text, {1, 1, text_tokens}});
  return sequence;
}

}  // namespace sparsp
