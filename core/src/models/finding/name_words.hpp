#pragma once

#include <string>
#include <vector>

namespace sparsp {

/// The words and numbers of a file's or folder's name, however they are joined, in their own case.
/// Those that only say how the weights are stored, such as "fp8" or "Q4_K_M", are left out.
[[nodiscard]] std::vector<std::string> words_of_name(const std::string& name);

}  // namespace sparsp
