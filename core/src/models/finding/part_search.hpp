#pragma once

#include "models/component.hpp"
#include "models/finding/model_folders.hpp"

namespace sparsp {

/// Whether two files hold the same weights, but for the rounding of their formats.
[[nodiscard]] bool are_same_weights(const WeightSet& first, const WeightSet& second);

/// The search for one part of a model among files that nobody named.
class PartSearch {
 public:
  struct Part {
    std::string name;    ///< As in "the VAE".
    std::string option;  ///< That names it.
    Recognizer* recognize = nullptr;
    /// False for another model's part. Throws InvalidArgument for one that cannot work.
    std::function<bool(const Component&)> fits;
    /// Patterns for the words of a name, joined by spaces: those of the published file, and those
    /// that suggest this part at all.
    std::string published_name = "$.";
    std::string likely_name = ".";
  };

  explicit PartSearch(Part part) : part_(std::move(part)) {}

  /// From the first group that has one that works: the most exact copy of the published file, or
  /// else of the only weights there. Throws InvalidArgument, and names them, if several differ.
  [[nodiscard]] std::optional<Component> choose(const std::vector<Paths>& groups);

  /// What is missing, with `advice`, and why the likely files do not serve.
  [[nodiscard]] std::string describe_lack(const std::string& advice) const;

 private:
  [[nodiscard]] std::optional<Component> try_file(const std::filesystem::path& file);

  Part part_;
  std::vector<std::string> obstacles_;
  bool published_file_is_damaged_ = false;
};

}  // namespace sparsp
