#pragma once

#include <functional>
#include <span>

#include "sparsp/options.hpp"

// The transformer alone, for a program with its own encoders, VAE and sampler.

namespace sparsp {

/// Contiguous, in the host's memory, which must outlast the pass.
struct WeightTensor {
  std::string name;
  std::string type;  ///< As safetensors spells it, such as "BF16".
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
};

/// A transformer or a LoRA, in any form that Model takes.
struct WeightSource {
  std::filesystem::path file;         ///< A file or a transformer's folder, or else...
  std::vector<WeightTensor> tensors;  ///< ...what it would hold.
  std::string config;   ///< A transformer's config.json, unless its heads have 128 values.
  double strength = 1;  ///< A LoRA's.
};

struct TransformerInfo {
  int input_channels = 0;
  int output_channels = 0;
  int text_width = 0;
  int image_width = 0;     ///< 0 unless it attends to CLIP's view of a picture.
  int audio_channels = 0;  ///< 0 unless it makes sound.
  std::vector<std::string> warnings;
};

/// All are contiguous fp32. Two of a batch with the same latents and timesteps run together, as
/// the passes of guidance do.
struct PassTensors {
  int batch = 1;
  int frames = 1;  ///< Of latents, as the next two, which are even.
  int rows = 2;
  int columns = 2;
  const float* latents = nullptr;    ///< [batch][input channel][frame][row][column]
  const float* timesteps = nullptr;  ///< [batch][frame], up to 1000. Always in the host's memory.
  int text_tokens = 0;
  const float* text = nullptr;  ///< [batch][token][text width]
  int image_tokens = 0;
  const float* image = nullptr;  ///< [batch][token][image width]
  float* prediction = nullptr;   ///< As `latents`, with the output channels.
  int card = -1;                 ///< The CUDA index of their memory, or -1 for the host's.
  void* stream = nullptr;        ///< That card's cudaStream_t, behind whose work they are read.
  /// The sampler's, counted from 0. Sparsity is stricter in early steps.
  int step = 0;
  int steps = 1;

  // For MiniMax-H3, whose batch is 1 and whose frames have one timestep. As for Wan, a timestep is
  // 1000 times the noise level, and the prediction points to the noise.
  int audio_steps = 0;
  float audio_timestep = 0;
  const float* audio = nullptr;  ///< [side][step][audio channel]
  float* audio_prediction = nullptr;
  /// Each null, or [channel][row][column] with its noise.
  const float* first_keyframe = nullptr;
  const float* last_keyframe = nullptr;
  /// Null, or [text token] in the host's memory: 1 where it is part of a picture.
  const std::uint8_t* shows_picture = nullptr;
};

/// The transformer of Wan or MiniMax-H3, on all cards. One thread uses it at a time.
class SPARSP_API TransformerPass {
 public:
  /// Of `settings`, the hardware, the speed, the sparsity and the strategy count. Checks the
  /// weights, and loads nothing yet. Throws InvalidArgument.
  TransformerPass(const WeightSource& transformer, std::span<const WeightSource> loras,
                  const RunSettings& settings);
  TransformerPass(TransformerPass&&) noexcept;
  TransformerPass& operator=(TransformerPass&&) noexcept;
  ~TransformerPass();

  [[nodiscard]] const TransformerInfo& info() const;

  /// Returns when the prediction is written. The weights stay loaded, and so does what it has
  /// worked out for the size and the last two texts. Throws InvalidArgument, or Cancelled as
  /// Pipeline does.
  void run(const PassTensors& tensors, const std::function<bool()>& should_cancel = {});
  /// Frees the cards until the next run.
  void unload();

 private:
  struct SPARSP_HIDDEN State;
  std::unique_ptr<State> state_;
};

}  // namespace sparsp
