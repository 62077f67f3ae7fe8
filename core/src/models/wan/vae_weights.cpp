#include "models/wan/vae_weights.hpp"

#include "support/require.hpp"

namespace sparsp::wan {
namespace {

constexpr int kColours = 3;
constexpr int kPaddedColours = 8;  // tensor cores take channels in eights

Tensor load_norm(WeightLoader& loader, const std::string& name, const Shape& shape) {
  return loader.matrix(name + ".gamma", shape, DType::f32);
}

}  // namespace

VaeConfig::VaeConfig(const Config& file)
    : channels(file.size("z_dim", 16, 4096)),
      blocks_per_level(file.size("num_res_blocks", 2) + 1),
      doubles_time(file.get<std::vector<bool>>("temperal_downsample", {false, true, true})),
      mean(file.get<std::vector<float>>("latents_mean", {})),
      deviation(file.get<std::vector<float>>("latents_std", {})) {
  require(!file.get("is_residual", false) && !file.has("patch_size"),
          "{} describes Wan2.2's VAE; SparSP runs Wan2.1 text-to-video", file.origin());
  const int base = file.size("decoder_base_dim", file.size("base_dim", 96, 4096), 4096);
  const auto multiples = file.get<std::vector<int>>("dim_mult", {1, 2, 4, 4});
  const auto is_sane = [](int multiple) { return multiple >= 1 && multiple <= 64; };
  require(multiples.size() <= 6 && multiples.size() == doubles_time.size() + 1 &&
              std::ranges::all_of(multiples, is_sane),
          "\"dim_mult\" and \"temperal_downsample\" in {} do not describe a VAE", file.origin());
  require(count_of(mean) == channels && count_of(deviation) == channels,
          "\"latents_mean\" and \"latents_std\" in {} need {} values each", file.origin(),
          channels);
  widths = {base * multiples.back()};
  for (int level = count_of(multiples) - 1; level >= 0; --level)
    widths.push_back(base * multiples[level]);
  doubles_time = {doubles_time.rbegin(), doubles_time.rend()};  // the file speaks for the encoder
}

Axes VaeConfig::stride() const {
  const int in_space = 1 << doubles_time.size();
  return {1 << std::count(doubles_time.begin(), doubles_time.end(), true), in_space, in_space};
}

Convolution::Convolution(WeightLoader& loader, const std::string& name, int inputs, int outputs,
                         const Shape& size)
    : kernel{size.size() == 3 ? static_cast<int>(size[0]) : 1, static_cast<int>(size.back()),
             static_cast<int>(size.back())} {
  Shape shape{outputs, inputs};
  shape.insert(shape.end(), size.begin(), size.end());
  const auto pad = [=](std::vector<float> values) {
    if (outputs == kColours) values.resize(values.size() / kColours * kPaddedColours);
    return values;
  };
  const auto reorder = channels_last(inputs, volume_of(kernel));
  weight = loader.matrix(name + ".weight", shape, loader.type(), [&](std::vector<float> values) {
    return pad(reorder(std::move(values)));
  });
  bias = loader.matrix(name + ".bias", {outputs}, loader.type(), pad);
}

ResidualBlock::ResidualBlock(WeightLoader& loader, const std::string& name, int inputs, int outputs)
    : first_norm(load_norm(loader, name + ".norm1", {inputs, 1, 1, 1})),
      second_norm(load_norm(loader, name + ".norm2", {outputs, 1, 1, 1})),
      first(loader, name + ".conv1", inputs, outputs, {3, 3, 3}),
      second(loader, name + ".conv2", outputs, outputs, {3, 3, 3}) {
  if (inputs != outputs)
    shortcut.emplace(loader, name + ".conv_shortcut", Shape{outputs, inputs, 1, 1, 1});
}

DecoderWeights::DecoderWeights(WeightLoader& loader, const VaeConfig& sizes)
    : config(sizes),
      latent_in(loader, "post_quant_conv", {sizes.channels, sizes.channels, 1, 1, 1}),
      first(loader, "decoder.conv_in", sizes.channels, sizes.widths[0], {3, 3, 3}),
      before_attention(loader, "decoder.mid_block.resnets.0", sizes.widths[0], sizes.widths[0]),
      attention_norm(
          load_norm(loader, "decoder.mid_block.attentions.0.norm", {sizes.widths[0], 1, 1})),
      attention_in(loader, "decoder.mid_block.attentions.0.to_qkv",
                   {std::int64_t{3} * sizes.widths[0], sizes.widths[0], 1, 1}),
      attention_out(loader, "decoder.mid_block.attentions.0.proj",
                    {sizes.widths[0], sizes.widths[0], 1, 1}),
      after_attention(loader, "decoder.mid_block.resnets.1", sizes.widths[0], sizes.widths[0]),
      levels(sizes.widths.size() - 1),
      last_norm(load_norm(loader, "decoder.norm_out", {sizes.widths.back(), 1, 1, 1})),
      last(loader, "decoder.conv_out", sizes.widths.back(), kColours, {3, 3, 3}) {
  for (int index = 0; index < count_of(levels); ++index) {
    DecoderLevel& level = levels[index];
    const std::string name = fmt::format("decoder.up_blocks.{}.", index);
    const int width = sizes.widths[index + 1];
    const int inputs = index == 0 ? sizes.widths[0] : sizes.widths[index] / 2;
    for (int block = 0; block < sizes.blocks_per_level; ++block) {
      level.blocks.emplace_back(loader, fmt::format("{}resnets.{}", name, block),
                                block == 0 ? inputs : width, width);
    }
    if (index + 1 == count_of(levels)) break;
    if (sizes.doubles_time[index]) {
      level.in_time.emplace(loader, name + "upsamplers.0.time_conv", width, 2 * width,
                            Shape{3, 1, 1});
    }
    level.in_space.emplace(loader, name + "upsamplers.0.resample.1", width, width / 2, Shape{3, 3});
  }
}

}  // namespace sparsp::wan
