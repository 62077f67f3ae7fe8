#include "models/encoders/qwen_vision.hpp"

#include <cmath>

#include "models/encoders/halves_rotation.hpp"
#include "models/image_scaling.hpp"
#include "models/layers/dense_attention.hpp"
#include "models/layers/linear.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr float kVisionEpsilon = 1e-6F;

/// Its row and column, where a row has `columns` tokens of four patches.
std::array<int, 2> place_of_patch(std::int64_t patch, int columns) {
  const auto [token, corner] = std::div(static_cast<int>(patch), 4);
  return {token / columns * 2 + corner / 2, token % columns * 2 + corner % 2};
}

// It takes two frames at once, and a picture as both.
Linear load_patch_embedding(WeightLoader& loader, int width) {
  return {loader, "patch_embed.proj", {width, 3, 2, QwenVision::kPatch, QwenVision::kPatch}};
}

}  // namespace

struct QwenVision::Layer {
  Layer(WeightLoader& loader, const QwenVision& model, const std::string& prefix)
      : attention_norm(loader, prefix + "norm1", model.width_),
        mlp_norm(loader, prefix + "norm2", model.width_),
        projections(loader, prefix + "attn.qkv", {std::int64_t{3} * model.width_, model.width_}),
        out(loader, prefix + "attn.proj", {model.width_, model.width_}),
        mlp_in(loader, prefix + "mlp.linear_fc1", {model.mlp_width_, model.width_}),
        mlp_out(loader, prefix + "mlp.linear_fc2", {model.width_, model.mlp_width_}) {}

  NormWeights attention_norm, mlp_norm;
  Linear projections, out, mlp_in, mlp_out;
};

/// Makes a token of four patches. DeepStack's normalise the four together.
struct QwenVision::Merger {
  Merger(WeightLoader& loader, const QwenVision& model, std::optional<std::size_t> tap)
      : prefix(tap ? fmt::format("deepstack_merger_list.{}.", *tap) : "merger."),
        wide(std::int64_t{4} * model.width_),
        norm(loader, prefix + "norm", tap ? wide : model.width_),
        in(loader, prefix + "linear_fc1", {wide, wide}),
        out(loader, prefix + "linear_fc2", {model.output_width_, wide}, loader.type(), DType::f32) {
  }

  [[nodiscard]] Tensor apply(Device& device, const Matrix& state) const {
    const Matrix input =
        state.reshaped(state.rows * state.columns / norm.weight.columns, norm.weight.columns);
    const Tensor normed = device.tensor(state.type, input.rows, input.columns);
    const Tensor hidden = device.tensor(state.type, state.rows / 4, wide);
    in.apply(device, norm.apply(device, input, normed, kVisionEpsilon).reshaped(hidden.rows, wide),
             hidden);
    device.kernels().elementwise({kernels::Operation::exact_gelu, hidden, {}, hidden});
    Tensor merged = device.tensor(DType::f32, hidden.rows, out.outputs());
    out.apply(device, hidden, merged);
    device.synchronize();  // before the temporaries go
    return merged;
  }

  std::string prefix;
  std::int64_t wide;
  NormWeights norm;
  Linear in, out;
};

QwenVision::QwenVision(const Component& files, const Config& preprocessing, int output_width)
    : weights_(files.weights.part_around("pos_embed.weight").value_or(files.weights)),
      output_width_(output_width),
      mean_(preprocessing.get("image_mean", std::vector(3, 0.5F))),
      deviation_(preprocessing.get("image_std", std::vector(3, 0.5F))),
      least_pixels_(preprocessing.get("min_pixels",
                                      preprocessing.section("size").get("shortest_edge", 65536.0))),
      most_pixels_(preprocessing.get(
          "max_pixels", preprocessing.section("size").get("longest_edge", 16777216.0))) {
  const Config config = files.config.section("vision_config");
  config.expect("hidden_act", R"("gelu_pytorch_tanh")");
  config.expect("spatial_merge_size", "2");
  width_ = config.size("hidden_size", 1152);
  heads_ = config.size("num_heads", 16);
  mlp_width_ = config.size("intermediate_size", 4304);
  layers_ = config.size("depth", 27);
  positions_ = config.size("num_position_embeddings", 2304);
  tapped_layers_ = config.get<std::vector<int>>("deepstack_visual_indexes", {8, 16, 24});
  require(width_ % (4 * heads_) == 0 && mean_.size() == 3 && deviation_.size() == 3 &&
              least_pixels_ < 1e8 && most_pixels_ >= 1,
          "{} describes a vision tower whose sizes do not fit each other", config.origin());

  WeightLoader checker(weights_);
  load_patch_embedding(checker, width_);
  checker.stored("pos_embed.weight", {positions_, width_});
  for (int index = 0; index < layers_; ++index)
    const Layer checked(checker, *this, fmt::format("blocks.{}.", index));
  for (std::size_t tap = 0; tap < tapped_layers_.size(); ++tap)
    const Merger checked(checker, *this, tap);
  const Merger checked(checker, *this, std::nullopt);
  checker.require_all_used({"rotary_pos_emb."});
  parameters = checker.parameters();
}

std::pair<int, int> QwenVision::tokens_of(const Image& picture) const {
  const double area = 1.0 * picture.width * picture.height;
  const double scale =
      std::sqrt(std::clamp(area, std::min(least_pixels_, most_pixels_), most_pixels_) / area);
  const auto along = [&](int pixels) {
    const double tokens = pixels * scale / kPixelsPerToken;
    return std::max(1, static_cast<int>(scale > 1 ? std::ceil(tokens) : std::floor(tokens)));
  };
  return {along(picture.height), along(picture.width)};
}

Tensor QwenVision::patches_of(Device& device, DType type, const Image& picture) const {
  constexpr int kValues = 3 * 2 * kPatch * kPatch;
  const std::pair<int, int> tokens = tokens_of(picture);
  return device.made(
      type, std::int64_t{4} * tokens.first * tokens.second, kValues, [&](std::span<float> values) {
        const Image shown = scale_image(picture, tokens.second * kPixelsPerToken,
                                        tokens.first * kPixelsPerToken, ScalingFilter::bicubic);
        for (std::int64_t i = 0; i < std::ssize(values); ++i) {
          const auto [row, column] = place_of_patch(i / kValues, tokens.second);
          const auto [plane, y, x] =
              coordinates_of(static_cast<int>(i % kValues), {6, kPatch, kPatch});
          const std::size_t pixel =
              std::size_t{1} * (row * kPatch + y) * shown.width + (column * kPatch + x);
          values[i] =
              (static_cast<float>(shown.rgb[3 * pixel + plane / 2]) / 255 - mean_[plane / 2]) /
              deviation_[plane / 2];
        }
      });
}

Tensor QwenVision::positions_of(Device& device, DType type, int rows, int columns) const {
  return device.made(type, std::int64_t{4} * rows * columns, width_, [&](std::span<float> values) {
    const std::vector<float> table = weights_.find("pos_embed.weight").floats();
    const auto side = static_cast<int>(std::sqrt(positions_));
    for (std::int64_t patch = 0; patch < std::ssize(values) / width_; ++patch) {
      const auto [row, column] = place_of_patch(patch, columns);
      const double y = row * (side - 1.0) / (2 * rows - 1);
      const double x = column * (side - 1.0) / (2 * columns - 1);
      for (int corner = 0; corner < 4; ++corner) {
        const int near_row = static_cast<int>(y) + corner / 2;
        const int near_column = static_cast<int>(x) + corner % 2;
        if (std::max(near_row, near_column) >= side) continue;
        const auto share =
            static_cast<float>((1 - std::abs(y - near_row)) * (1 - std::abs(x - near_column)));
        for (int i = 0; i < width_; ++i)
          values[patch * width_ + i] += share * table[(near_row * side + near_column) * width_ + i];
      }
    }
  });
}

std::vector<Tensor> QwenVision::encode(Device& device, DType type, const Image& picture,
                                       const std::function<void()>& check_cancelled) const {
  WeightLoader loader(weights_, device, type, check_cancelled);
  const std::pair<int, int> tokens = tokens_of(picture);
  const Tensor state = positions_of(device, type, tokens.first, tokens.second);
  const Tensor normed = device.tensor(type, state.rows, width_);
  const Tensor wide = device.tensor(type, state.rows, std::max(3 * width_, mlp_width_));
  const auto add_to_state = [&](const Linear& layer, const Matrix& input) {
    device.kernels().elementwise(
        {kernels::Operation::add, state, layer.apply(device, input, normed), state});
    device.synchronize();  // so that the weights can go
  };
  add_to_state(load_patch_embedding(loader, width_), patches_of(device, type, picture));
  const int pairs = width_ / heads_ / 4;  // for each axis
  const HalvesRotation rotation(device, state.rows, 4 * pairs, [&](std::int64_t patch, int pair) {
    return place_of_patch(patch, tokens.second).at(pair / pairs) *
           std::pow(10000.0, -1.0 * (pair % pairs) / pairs);
  });
  DenseAttention attention(device);
  std::vector<Tensor> results(1);
  for (int index = 0; index < layers_; ++index) {
    const Layer layer(loader, *this, fmt::format("blocks.{}.", index));
    const Matrix all = layer.projections.apply(
        device, layer.attention_norm.apply(device, state, normed, kVisionEpsilon),
        wide.reshaped(state.rows, 3 * state.columns));
    rotation.apply(all.column_range(0, 2 * state.columns));
    const Matrix queries = all.column_range(0, width_);
    attention.attend({queries, all.column_range(width_, width_),
                      all.column_range(2 * state.columns, width_), queries, heads_});
    add_to_state(layer.out, queries);
    add_to_state(
        layer.mlp_out,
        layer.mlp_in.apply(device, layer.mlp_norm.apply(device, state, normed, kVisionEpsilon),
                           wide.reshaped(state.rows, mlp_width_), true));
    if (const auto tap = std::ranges::find(tapped_layers_, index); tap != tapped_layers_.end())
      results.push_back(Merger(loader, *this, tap - tapped_layers_.begin()).apply(device, state));
  }
  results[0] = Merger(loader, *this, std::nullopt).apply(device, state);
  return results;
}

}  // namespace sparsp
