#pragma once

#include <string>
#include <vector>

namespace sparsp {

/// A tensor as some other program has it: one or more of a model's, one below the other.
struct TensorAlias {
  std::string name;
  std::vector<std::string> tensors;
  bool has_swapped_halves = false;  ///< The second half of its rows comes first.
};

}  // namespace sparsp
