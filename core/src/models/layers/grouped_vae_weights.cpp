#include "models/layers/grouped_vae.hpp"
#include "support/require.hpp"

namespace sparsp {

GroupedVaeConfig::GroupedVaeConfig(const Config& file, Kind family)
    : kind(family),
      channels(file.size("latent_channels", 16, 4096)),
      blocks_per_level(file.size("layers_per_block", is_hunyuan() ? 2 : 3) + 1),
      groups(file.size("norm_num_groups", 32)),
      widths(file.get<std::vector<int>>("block_out_channels",
                                        {128, 256, is_hunyuan() ? 512 : 256, 512})),
      scaling(
          static_cast<float>(file.get("scaling_factor", is_hunyuan() ? 0.476986 : 1.15258426))) {
  file.expect("temporal_compression_ratio", "4");
  file.expect("mid_block_add_attention", "true");
  file.expect("use_post_quant_conv", "false");
  file.expect("act_fn", R"("silu")");
  const auto is_sane = [&](int width) { return width > 0 && width <= 8192 && width % groups == 0; };
  require(widths.size() == 4 && std::ranges::all_of(widths, is_sane) && scaling > 0,
          "\"block_out_channels\", \"norm_num_groups\" and \"scaling_factor\" in {} do not "
          "describe a VAE",
          file.origin());
  std::ranges::reverse(widths);
}

void GroupedVaeConfig::require_channels(int of_transformer, const std::string& origin) const {
  require(channels == of_transformer,
          "the VAE in {} has {} latent channels, but the transformer has {}", origin, channels,
          of_transformer);
}

GroupedVaeWeights::Norm::Norm(WeightLoader& loader, const GroupedVaeConfig& sizes,
                              const std::string& name, int width)
    : affine(loader, sizes.is_hunyuan() ? name : name + ".norm_layer", width) {
  if (sizes.is_hunyuan()) return;
  for (const char* part : {".conv_y.conv", ".conv_b.conv"})
    modulation.emplace_back(loader, name + part, Shape{width, sizes.channels, 1, 1, 1});
}

GroupedVaeWeights::Block::Block(WeightLoader& loader, const GroupedVaeConfig& sizes,
                                const std::string& name, int inputs, int outputs)
    : first_norm(loader, sizes, name + ".norm1", inputs),
      second_norm(loader, sizes, name + ".norm2", outputs),
      first(loader, name + ".conv1.conv", inputs, outputs, {3, 3, 3}),
      second(loader, name + ".conv2.conv", outputs, outputs, {3, 3, 3}) {
  if (inputs != outputs)
    shortcut.emplace(loader, name + (sizes.is_hunyuan() ? ".conv_shortcut.conv" : ".conv_shortcut"),
                     Shape{outputs, inputs, 1, 1, 1});
}

GroupedVaeWeights::GroupedVaeWeights(WeightLoader& loader, const GroupedVaeConfig& sizes)
    : config(sizes),
      first(loader, "decoder.conv_in.conv", sizes.channels, sizes.widths[0], {3, 3, 3}),
      before_attention(loader, sizes, "decoder.mid_block.resnets.0", sizes.widths[0],
                       sizes.widths[0]),
      after_attention(loader, sizes, "decoder.mid_block.resnets.1", sizes.widths[0],
                      sizes.widths[0]),
      levels(sizes.widths.size()),
      last_norm(loader, sizes, sizes.is_hunyuan() ? "decoder.conv_norm_out" : "decoder.norm_out",
                sizes.widths.back()),
      last(loader, "decoder.conv_out.conv", sizes.widths.back(), 3, {3, 3, 3},
           Convolution::to_colours()) {
  int inputs = sizes.widths[0];
  if (sizes.is_hunyuan()) {
    latent_in.emplace(loader, "post_quant_conv", Shape{sizes.channels, sizes.channels, 1, 1, 1});
    const std::string name = "decoder.mid_block.attentions.0.";
    const auto linear = [&](const char* part) {
      return Linear(loader, name + part, {inputs, inputs});
    };
    attention = {{loader, sizes, name + "group_norm", inputs},
                 linear("to_q"),
                 linear("to_k"),
                 linear("to_v"),
                 linear("to_out.0")};
  }
  for (int index = 0; index < count_of(levels); ++index) {
    Level& level = levels[index];
    const std::string name = fmt::format("decoder.up_blocks.{}.", index);
    const int width = sizes.widths[index];
    for (int block = 0; block < sizes.blocks_per_level; ++block, inputs = width)
      level.blocks.emplace_back(loader, sizes, fmt::format("{}resnets.{}", name, block), inputs,
                                width);
    if (index + 1 == count_of(levels)) break;
    level.doubles_time = sizes.is_hunyuan() ? index > 0 : index < 2;
    level.enlarger.emplace(
        loader, name + (sizes.is_hunyuan() ? "upsamplers.0.conv.conv" : "upsamplers.0.conv"), width,
        width, sizes.is_hunyuan() ? Shape{3, 3, 3} : Shape{3, 3});
  }
}

}  // namespace sparsp
