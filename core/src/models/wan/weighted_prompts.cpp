#include "models/wan/weighted_prompts.hpp"

#include <cmath>

#include "text/prompt_weights.hpp"

namespace sparsp::wan {

PromptTokens tokenize_weighted(const Tokenizer& tokenizer, const std::string& prompt) {
  constexpr int kMostTokens = 4096;
  PromptTokens tokens{.limit = kMostTokens};
  for (const auto& [text, weight] : split_by_weight(prompt)) {
    std::ranges::copy(tokenizer.encode_bare(text), std::back_inserter(tokens.ids));
    tokens.weights.resize(tokens.ids.size(), static_cast<float>(weight));
  }
  tokens.dropped =
      std::max(0, count_of(tokens.ids) + count_of(tokenizer.closing_ids) - kMostTokens);
  tokens.ids.resize(tokens.ids.size() - tokens.dropped);
  tokens.weights.resize(tokens.ids.size());
  std::ranges::copy(tokenizer.closing_ids, std::back_inserter(tokens.ids));
  tokens.weights.resize(tokens.ids.size(), 1);
  if (std::ranges::count(tokens.weights, 1) == count_of(tokens.ids)) tokens.weights.clear();
  return tokens;
}

void apply_weights(std::span<const float> weights, const Conditioning& empty,
                   Conditioning& prompt) {
  if (weights.empty()) return;
  const std::size_t width = prompt.states.size() / weights.size();
  for (std::size_t i = 0; i < prompt.states.size(); ++i)
    prompt.states[i] = std::lerp(i < empty.states.size() ? empty.states[i] : 0, prompt.states[i],
                                 weights[i / width]);
}

}  // namespace sparsp::wan
