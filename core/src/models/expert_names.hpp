#pragma once

#include <filesystem>
#include <optional>

namespace sparsp {

/// Two experts have the same tensors, so only a file's name can say which of them it is for.
struct ExpertName {
  bool is_high = false;
  bool says_noise = false;        ///< "high noise" or "low noise", rather than the one word.
  std::filesystem::path partner;  ///< The same name with the other word, which need not exist.
};

[[nodiscard]] std::optional<ExpertName> read_expert_name(const std::filesystem::path& file);

}  // namespace sparsp
