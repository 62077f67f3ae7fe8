#pragma once

#include <map>

#include "models/architecture.hpp"
#include "models/layers/convolution.hpp"
#include "models/layers/dense_attention.hpp"
#include "support/config.hpp"

// The decoder that HunyuanVideo and CogVideoX share but for details. Its GroupNorms span all that
// is decoded at once, so each family must cut time exactly as Diffusers does, and space not at all.

namespace sparsp {

struct GroupedVaeConfig {
  enum class Kind : std::uint8_t {
    hunyuan,   ///< Repeats edges, attends in the middle, and starts each run afresh.
    cogvideox  ///< Pads space with zeros, modulates by the latents, and remembers across runs.
  };

  GroupedVaeConfig(const Config& file, Kind family);

  [[nodiscard]] bool is_hunyuan() const { return kind == Kind::hunyuan; }
  void require_channels(int of_transformer, const std::string& origin) const;

  Kind kind;
  int channels, blocks_per_level, groups;
  std::vector<int> widths;  ///< From the latents outwards.
  float scaling;
};

struct GroupedVaeWeights : DecoderWeights {
  struct Norm {
    Norm(WeightLoader& loader, const GroupedVaeConfig& sizes, const std::string& name, int width);

    NormWeights affine;
    std::vector<Linear> modulation;  ///< Scale and shift, if any.
  };

  struct Block {
    Block(WeightLoader& loader, const GroupedVaeConfig& sizes, const std::string& name, int inputs,
          int outputs);

    Norm first_norm, second_norm;
    Convolution first, second;
    std::optional<Linear> shortcut;
  };

  struct Attention {
    Norm norm;
    Linear query, key, value, out;
  };

  struct Level {
    std::vector<Block> blocks;
    std::optional<Convolution> enlarger;
    bool doubles_time = false;
  };

  GroupedVaeWeights(WeightLoader& loader, const GroupedVaeConfig& sizes);

  GroupedVaeConfig config;
  std::optional<Linear> latent_in;
  Convolution first;
  Block before_attention, after_attention;
  std::optional<Attention> attention;
  std::vector<Level> levels;
  Norm last_norm;
  Convolution last;
};

class GroupedVae {
 public:
  GroupedVae(const GroupedVaeWeights& weights, Device& device, const Latents& latents);

  /// The frames of these latent ones, which last until the next call.
  [[nodiscard]] std::vector<Matrix> decode(int first, int count);

 private:
  using Norm = GroupedVaeWeights::Norm;

  struct Video {
    Matrix pixels;
    Axes size{};

    [[nodiscard]] Matrix frame(std::int64_t index) const {
      return pixels.row_range(index * size[1] * size[2], std::int64_t{size[1]} * size[2]);
    }
  };

  [[nodiscard]] Video video(Buffer& memory, const Axes& size, std::int64_t channels);
  /// A copy of one frame, with the norm applied if there is one.
  [[nodiscard]] std::function<kernels::Resample(int frame)> reader_of(const Video& input,
                                                                      const Norm* norm);
  /// The output's size says whether space and time are doubled.
  void convolve(const Convolution& convolution, const Video& input, const Norm* norm,
                const Video& output, bool accumulate = false);
  void convolve_to_current(const Convolution& convolution, const Norm* norm, const Axes& size);
  void apply(const GroupedVaeWeights::Block& block);
  void apply(const GroupedVaeWeights::Attention& attention);

  const GroupedVaeWeights& weights_;
  Device& device_;
  const Latents& latents_;
  DType type_;
  Video cells_, current_;
  Buffer cell_memory_, current_memory_, spare_, shortcut_, staging_, modulation_;
  Tensor affine_;
  Buffer sums_;
  DenseAttention attention_;
  std::map<const Convolution*, Tensor> history_;
};

}  // namespace sparsp
