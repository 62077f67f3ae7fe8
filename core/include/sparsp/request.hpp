#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "sparsp/plan.hpp"

namespace sparsp {

enum class Sampler : std::uint8_t { unipc, euler };

/// One video. What is left unset comes from the model.
struct Request {
  std::string prompt;  ///< UTF-8.
  std::string negative_prompt;
  std::optional<int> width;
  std::optional<int> height;
  std::optional<int> frames;
  std::optional<int> fps;
  std::optional<int> steps;
  std::optional<double> guidance;  ///< At 1 or below, a step takes one pass instead of two.
  std::optional<Sampler> sampler;
  std::optional<double> shift;    ///< Higher spends more of the steps on strong noise.
  std::uint64_t seed = 0;         ///< Gives the noise of PyTorch's CPU generator.
  std::string sparsity = "auto";  ///< "PATTERN[:key=value,...]"
  Strategy strategy = Strategy::automatic;
  WireFormat wire = WireFormat::exact;
  QkFormat qk = QkFormat::exact;
  /// Both are safetensors files with an F32 tensor "latents", in Diffusers' layout and scaling.
  std::filesystem::path noise_file;    ///< If set, replaces the seed's noise.
  std::filesystem::path latents_file;  ///< If set, receives the final latents before decoding.
};

}  // namespace sparsp
