#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sparsp/plan.hpp"

namespace sparsp {

enum class Sampler : std::uint8_t {
  unipc,
  euler,
  euler_even,  ///< With noise levels 1, 1 - 1/N, ..., 1/N before the shift, as distilled models
               ///< take.
  ddim,        ///< CogVideoX's, and its only one.
  // ComfyUI's.
  uni_pc,
  dpmpp_2m,
  res_multistep,
  lcm,
};

/// ComfyUI's ways to space the noise levels.
enum class Scheduler : std::uint8_t { simple, beta };

/// Whose way of reading prompts and pictures to follow.
enum class Convention : std::uint8_t { diffusers, comfyui };

enum class Preset : std::uint8_t {
  none,
  distilled,  ///< For step-distilled models and LoRAs: 4 steps of euler_even, shift 5, no guidance.
  comfyui,    ///< ComfyUI's convention and shift, with 20 steps of euler and simple.
};

/// How far a video may stray from the model's own, for less time.
enum class Speed : std::uint8_t {
  exact,     ///< Dense attention, and no 8 bits.
  balanced,  ///< Sparse attention, within a measured error.
  fast,      ///< A larger error, and step caching.
};

/// Packed 8-bit RGB, top row first.
struct Image {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> rgb;
  std::string name;  ///< For a video's comment.

  bool operator==(const Image&) const = default;
};

/// A clip to make another from.
struct SourceVideo {
  std::vector<Image> frames;
  int fps = 0;         ///< If known.
  std::string name;    ///< For a video's comment.
  std::string digest;  ///< What a checkpoint keeps in place of the frames.
};

/// One video. What is left unset comes from the preset and the speed, or else from the model.
struct Request {
  std::string prompt;  ///< UTF-8.
  std::string negative_prompt;
  /// The first frame. Its aspect decides a width or height that is unset; if both are set and
  /// disagree with it, its middle is used.
  std::shared_ptr<const Image> image;
  Preset preset = Preset::none;
  std::optional<int> width;
  std::optional<int> height;
  std::optional<int> frames;
  std::optional<int> fps;
  std::optional<int> steps;
  std::optional<double> guidance;    ///< At 1 or below, a step takes one pass instead of two.
  std::optional<double> guidance_2;  ///< A second expert's; `guidance` if unset.
  std::optional<Sampler> sampler;
  std::optional<double> shift;  ///< Higher spends more of the steps on strong noise.
  std::uint64_t seed = 0;       ///< Gives the noise of PyTorch's CPU generator.
  std::string sparsity;         ///< "PATTERN[:key=value,...]"
  Strategy strategy = Strategy::automatic;
  /// Both are safetensors files with an F32 tensor "latents", in Diffusers' layout and scaling.
  std::filesystem::path noise_file;    ///< If set, replaces the seed's noise.
  std::filesystem::path latents_file;  ///< If set, receives the final latents before decoding.
  /// If set, receives the run's state at intervals, when the run stops early, and before decoding.
  /// If the file exists, the run goes on from it, and is refused unless it is the same run.
  std::filesystem::path checkpoint_file;
  double checkpoint_seconds = 60;  ///< The least time between two of those at intervals.
  /// Unless set, other latents in `latents_file` are first moved to a free name.
  bool overwrite = false;
  Speed speed = Speed::balanced;
  /// A step is skipped while the output's estimated relative change is below this. 0 skips none.
  std::optional<double> step_cache;
  /// If unset, `simple` for ComfyUI's samplers. The others space the noise as Diffusers does.
  std::optional<Scheduler> scheduler;
  std::vector<double> sigmas;      ///< If set, these replace the steps, scheduler and shift.
  std::optional<int> switch_step;  ///< The first step of a second expert, counted from 0.
  std::optional<Convention> convention;
  std::shared_ptr<const Image> last_image;
  /// Video to video. It decides the size, length and frame rate that are unset.
  std::shared_ptr<const SourceVideo> video;
  std::optional<double> strength;  ///< How much of `video` gives way to noise, up to 1.

  /// `convention`, or else the preset's.
  [[nodiscard]] Convention convention_in_use() const {
    return convention.value_or(preset == Preset::comfyui ? Convention::comfyui
                                                         : Convention::diffusers);
  }
};

}  // namespace sparsp
