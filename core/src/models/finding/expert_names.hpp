#pragma once

#include <optional>

#include "sparsp/model.hpp"

// Two experts have the same tensors, so only a name can say which of them a file is for.

namespace sparsp {

struct ExpertName {
  /// How surely the name means an expert.
  enum class Evidence : std::uint8_t {
    letter,  ///< "dance_H": only beside its partner.
    word,    ///< "high_heels": it may mean something else.
    tag,     ///< "dance_high_fp16", or "HIGH" among small letters.
    noise    ///< "high_noise".
  };

  [[nodiscard]] const char* expert() const { return is_high ? "high" : "low"; }
  [[nodiscard]] bool pairs_with(const ExpertName& other) const {
    return is_high != other.is_high && rest == other.rest;
  }

  bool is_high = false;
  Evidence evidence = Evidence::letter;
  std::vector<std::string> rest;  ///< The other words, in small letters and sorted.
};

/// From the file's name, or else from its folder's.
[[nodiscard]] std::optional<ExpertName> read_expert_name(const std::filesystem::path& file);

/// Gives each LoRA that has one strength a second: 0 for the expert that it is not named for.
[[nodiscard]] std::vector<Lora> assign_to_experts(const std::vector<Lora>& loras,
                                                  std::vector<std::string>& warnings);

}  // namespace sparsp
