#include "models/architecture.hpp"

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
  const bool can = mlp_width % kernels::Int8Rows::kColumnStep == 0;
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

Sequence Architecture::sequence_for(const Axes& grid, int text_tokens,
                                    const std::vector<int>& clean_frames) const {
  TokenStream video{.grid = grid,
                    .origin = Axes{},
                    .timesteps = std::vector<int>(grid[0]),
                    .input_width = volume_of(latents.patch) * input_channels,
                    .output_width = latents.token_values()};
  for (const int frame : clean_frames) video.timesteps.at(frame) = 1;
  Sequence sequence{{video}};
  if (text_tokens > 0) sequence.streams.push_back({StreamKind::text, {1, 1, text_tokens}});
  return sequence;
}

}  // namespace sparsp
