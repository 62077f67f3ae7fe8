#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sparsp {

struct WeightedText {
  std::string text;
  double weight = 1;
};

/// As ComfyUI reads a prompt: "(word)" weighs 1.1 times its surroundings, "(word:1.5)" weighs 1.5,
/// and a backslash makes a bracket plain. Throws InvalidArgument for brackets that nest too deep.
[[nodiscard]] std::vector<WeightedText> split_by_weight(std::string_view prompt);

}  // namespace sparsp
