#include "text/prompt_weights.hpp"

#include <cmath>

#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

bool is_bracket_at(std::string_view text, std::size_t at, char bracket) {
  return text[at] == bracket && (at == 0 || text[at - 1] != '\\');
}

void add_weighted(std::string_view text, double weight, int depth,
                  std::vector<WeightedText>& parts);

/// `piece` is one outermost pair of brackets, or what lies between two.
void add_piece(std::string_view piece, double weight, int depth, std::vector<WeightedText>& parts) {
  constexpr double kBracketsGain = 1.1;
  if (piece.empty()) return;
  if (piece.size() < 2 || piece[0] != '(' || !is_bracket_at(piece, piece.size() - 1, ')')) {
    parts.push_back({replace_all(replace_all(piece, "\\)", ")"), "\\(", "("), weight});
    return;
  }
  std::string_view inside = piece.substr(1, piece.size() - 2);
  weight *= kBracketsGain;
  if (const std::size_t colon = inside.rfind(':'); colon > 0 && colon != std::string_view::npos) {
    const auto given =
        parse_number<double>(replace_matches(inside.substr(colon + 1), R"(^\s*\+?|\s+$)", ""));
    if (given && std::isfinite(*given)) {
      weight = *given;
      inside = inside.substr(0, colon);
    }
  }
  add_weighted(inside, weight, depth + 1, parts);
}

void add_weighted(std::string_view text, double weight, int depth,
                  std::vector<WeightedText>& parts) {
  constexpr int kDeepest = 100;
  require(depth <= kDeepest, "the prompt's brackets nest more than {} deep", kDeepest);
  std::size_t start = 0;
  const auto cut_at = [&](std::size_t end) {
    add_piece(text.substr(start, end - start), weight, depth, parts);
    start = end;
  };
  int open = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (is_bracket_at(text, at, '(') && open++ == 0) cut_at(at);
    if (is_bracket_at(text, at, ')') && --open == 0) cut_at(at + 1);
  }
  cut_at(text.size());
}

}  // namespace

std::vector<WeightedText> split_by_weight(std::string_view prompt) {
  std::vector<WeightedText> parts;
  add_weighted(prompt, 1, 0, parts);
  return parts;
}

}  // namespace sparsp
