#pragma once

#include "models/video_model.hpp"
#include "text/tokenizer.hpp"

// Prompts as ComfyUI reads them for Wan: uncleaned, past 512 tokens, and with weights.

namespace sparsp::wan {

[[nodiscard]] PromptTokens tokenize_weighted(const Tokenizer& tokenizer, const std::string& prompt);

/// A weight scales a token's distance from the empty prompt's state in its place.
void apply_weights(std::span<const float> weights, const Conditioning& empty, Conditioning& prompt);

}  // namespace sparsp::wan
