#pragma once

#include "models/component.hpp"
#include "models/finding/model_folders.hpp"

namespace sparsp::wan {

/// A model's transformer, or its two.
struct Experts {
  Component first;  ///< For high noise, if there are two.
  std::optional<Component> second;
  std::string lack;  ///< Describes a second one that is needed and was not found.
};

/// What stands for the second expert to run one transformer at every step.
constexpr const char* kNoSecondExpert = "none";

/// Opens `file` with `given_second` or else its partner, in the order that their names say.
[[nodiscard]] Experts open_experts(const std::filesystem::path& file,
                                   const std::filesystem::path& given_second);

/// Throws InvalidArgument if the two cannot be a pair in this order.
void require_pair(const WeightSet& high, const WeightSet& low);

/// The Wan transformers in a ComfyUI folder, a makers' release or a plain folder. `obstacles` gets
/// the reasons why other files there cannot be read.
[[nodiscard]] Paths transformers_in(const std::filesystem::path& folder,
                                    std::vector<std::string>& obstacles);

}  // namespace sparsp::wan
