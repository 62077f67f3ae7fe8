#include "bench/specimens.hpp"

#include <map>

#include "bench/bench_tools.hpp"
#include "models/families.hpp"
#include "pass/clip_pass.hpp"
#include "plan/direct_plans.hpp"
#include "sampling/noise.hpp"
#include "stages/frame_stream.hpp"

namespace sparsp {
namespace {

constexpr int kSpecimenTextWidth = 64;

Architecture specimen_model(int head_size) {
  const std::string transformer = fmt::format(
      R"({{"num_attention_heads": {}, "attention_head_dim": {}, "num_layers": 2, "ffn_dim": 256, "text_dim": {}}})",
      256 / head_size, head_size, kSpecimenTextWidth);
  return architecture_of("a specimen", R"({"_class_name": "WanPipeline"})", transformer.c_str(),
                         R"({"base_dim": 16})");
}

}  // namespace

std::vector<float> specimen_attention(const Fabric& fabric, const SpecimenPass& pass) {
  constexpr int kHeads = 2;
  const Pattern pattern = make_pattern(pass.sparsity, {{3, 9, 41}, kHeads});
  const TokenOrder& order = pattern.order;
  const MaskRule rule = pattern.rule(0, 0);
  const std::vector<int> home = contiguous_homes(order.blocks(), fabric.topology());
  const std::int64_t width = std::int64_t{kHeads} * pass.head_size;
  const std::size_t block_values = width * order.block_size;
  Team team(fabric.devices());
  const auto transport = fabric.connect(team, 0);
  DistributedAttention attention(
      team, *transport,
      {attention_shape(kHeads, pass.head_size, order.block_size, pass.arithmetic),
       order.block_lengths(), fabric.topology(), pass.strategy, home, false, skipped_under(rule),
       true});
  std::vector<float> all(block_values * order.blocks());
  team.run([&](int rank) {
    Device& device = team.device(rank);
    const std::size_t first = block_values * (std::ranges::lower_bound(home, rank) - home.begin());
    const std::vector<float> waves = waves_of(order, home, rank, pass.head_size, 1);
    const auto input = [&](int seed) {
      const std::vector<float> noise = normal_noise(seed, all.size());
      std::vector<float> own(kHeads * waves.size());
      for (std::size_t i = 0; i < own.size(); ++i)
        own[i] = noise[first + i] + 2 * waves[i / width * pass.head_size + i % pass.head_size];
      return device.upload(own, width, pass.arithmetic.type);
    };
    const std::array inputs{input(1), input(2), input(3), input(3)};
    for (int turn = 0; turn < std::min(2, team.size()); ++turn) {
      attention.attend(rank, rule, LayerWork().take({inputs[0]}, {inputs[1]}, inputs[2]),
                       inputs[3]);
      attention.finish_pass(rank);
    }
    std::ranges::copy(device.download(inputs[3]), all.data() + first);
  });
  all.resize(order.tokens.size() * width);
  return all;
}

std::vector<float> specimen_pass(const Fabric& fabric, const SpecimenPass& pass) {
  const Architecture model = specimen_model(pass.head_size);
  const VideoShape shape{{4, 15, 17}, model.sizes.heads, model.sizes.layers, 1};
  const RandomWeights weights(fabric.devices(), model, pass.arithmetic, shape.layers);
  ClipPass transformer(fabric, model, pass.arithmetic,
                       {.shape = shape,
                        .pattern = make_pattern(pass.sparsity, shape),
                        .sequence = model.sequence_for(shape.grid, 0),
                        .prompts = {{normal_noise(2, std::size_t{20} * kSpecimenTextWidth)}}},
                       {.strategy = pass.strategy, .may_search = false});
  transformer.use_weights(weights.by_rank);
  const std::vector<float> latents =
      normal_noise(3, std::size_t(volume_of(shape.grid)) * model.latents.token_values());
  const PassInput input{.timesteps = {500}, .latents = latents};
  return transformer.predict(input)[0];
}

std::vector<float> specimen_frames(Device& device, DType type) {
  const Architecture model = specimen_model(128);
  WeightLoader loader = random_loader(device, type);
  const auto weights = model.load_decoder(loader);
  Latents latents({2, 2, 3}, model.latents);
  latents.draw_noise(1);
  std::vector<float> pixels;
  stream_frames(std::array{DecodingDevice{&device, weights.get()}}, latents,
                [&](const Frame& frame) {
                  for (const std::uint8_t value : frame.rgb)
                    pixels.push_back(static_cast<float>(value) - 127.5F);
                });
  return pixels;
}

std::vector<float> specimen_loading(Device& device) {
  constexpr std::int64_t kRows = 16;
  constexpr std::int64_t kColumns = 256;
  device.make_current();
  std::vector<std::uint8_t> bytes(kRows * kColumns);
  // Finite in every encoding.
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = (i * 2654435761U >> 7U) & 0xB7U;
  const Buffer blocks = device.upload_table(bytes);
  const Tensor weight = device.tensor(DType::f32, kRows, kColumns);
  const Tensor delta = device.upload(normal_noise(4, bytes.size()), kColumns, DType::f32);
  std::vector<float> all;
  const auto keep = [&](const Matrix& result) {
    const std::vector<float> values = device.download(result);
    const float size = std::ranges::max(values, {}, [](float value) { return std::abs(value); });
    for (const float value : values) all.push_back(value / size);
  };
  using enum kernels::Encoding;
  for (const kernels::Encoding encoding : {e4m3, e5m2, i8, q4_0, q5_1, q4_k, q6_k}) {
    device.kernels().unpack({.blocks = blocks.data(),
                             .encoding = encoding,
                             .output = weight,
                             .rotation_group = encoding == i8 ? 256 : 1});
    keep(weight);
  }
  device.kernels().launch(kernels::MergeDelta{.weight = weight, .delta = delta, .outer = delta});
  keep(weight);
  const Tensor affine = device.tensor(DType::f32, 2, kColumns);
  const Buffer workspace =
      device.allocate(2 * sizeof(double) * kernels::MeasureGroups::kMostParts * kColumns);
  device.kernels().launch(kernels::MeasureGroups{delta, 8, delta.floats(), delta.floats(), 1e-6F,
                                                 affine.floats(), workspace.as<double>()});
  keep(affine);
  return all;
}

}  // namespace sparsp
