#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "sparsp/request.hpp"

namespace sparsp {

struct WordGroup {
  std::string name;
  std::vector<std::string> words;
};

struct ModelPart {
  std::string name;
  std::int64_t parameters = 0;  ///< Those that SparSP uses.
};

struct ModelInfo {
  std::string name;
  std::string family;
  std::string note;  ///< What the model's maker wants users to know, if anything.
  std::string example_prompt;
  std::vector<WordGroup> vocabulary;  ///< Empty unless the model knows only these words.
  std::vector<ModelPart> parts;
  Request defaults;
};

struct CompletedRequest {
  Request request;  ///< With every optional set.
  /// For the user: sizes that were rounded, words that the model does not know, and the like.
  std::vector<std::string> notes;
};

/// A checked, mapped checkpoint. It holds nothing on a device, and copies share it.
class Model {
 public:
  /// Opens a Diffusers folder. Throws InvalidArgument if any file or tensor is missing or wrong.
  explicit Model(const std::filesystem::path& folder);

  [[nodiscard]] const ModelInfo& info() const;

  /// Fills in the defaults and rounds sizes to what the model takes.
  /// Throws InvalidArgument for a request that cannot be run.
  [[nodiscard]] CompletedRequest complete(const Request& request) const;

  /// About the most bytes that one of `ranks` devices will hold, with values of `element_bytes`.
  /// Throws as complete() does.
  [[nodiscard]] std::uint64_t estimate_memory(const Request& request, int ranks,
                                              int element_bytes) const;

 private:
  friend class Pipeline;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace sparsp
