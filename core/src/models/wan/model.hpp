#pragma once

#include "models/t5_encoder.hpp"
#include "models/wan/transformer_weights.hpp"
#include "models/wan/vae_weights.hpp"
#include "sampling/solver.hpp"
#include "sparsp/model.hpp"
#include "text/tokenizer.hpp"

namespace sparsp::wan {

[[nodiscard]] Request default_request();

/// What a Wan2.1 text-to-video folder says of itself, without its weights.
struct Configs {
  explicit Configs(const std::filesystem::path& folder);

  /// Pixels to one token, along time, height and width.
  [[nodiscard]] Axes token_stride() const;

  TransformerConfig transformer;
  VaeConfig vae;
};

/// The folder's files, checked against their configs and each other.
struct Model : Configs {
  explicit Model(const std::filesystem::path& folder);

  [[nodiscard]] Tokenizer::Encoding tokenize(const std::string& prompt) const;

  SolverConfig solver;
  Checkpoint transformer_files;
  Checkpoint vae_files;
  T5Encoder text_encoder;
  Tokenizer tokenizer;
  ModelInfo info;
};

}  // namespace sparsp::wan
