#pragma once

#include "support/config.hpp"
#include "weights/weight_set.hpp"

namespace sparsp {

/// One part of a model, with its tensors named and its settings spelled as in a Diffusers folder.
struct Component {
  WeightSet weights;
  Config config;
};

struct EncoderInfo {
  std::string origin;
  int width = 0;
  int vocabulary_size = 0;
  std::int64_t parameters = 0;
};

/// Finds a part in a file by its tensors, and works out its settings from their shapes.
using Recognizer = std::optional<Component>(const WeightSet& file);

Recognizer find_t5;
Recognizer find_clip_vision;

/// The part in the folder `usual`, unless `instead` names a folder or a file for it. Without a
/// recognizer, such a file must fit the usual config.
[[nodiscard]] Component open_component(const std::filesystem::path& usual,
                                       const std::filesystem::path& instead = {},
                                       Recognizer* recognize = nullptr);

/// What a file holds, in words that follow "it holds".
[[nodiscard]] std::string describe_contents(const WeightSet& file);

/// One size of a tensor, counted from the end if `axis` is negative.
[[nodiscard]] std::int64_t size_along(const WeightSet& weights, const std::string& name, int axis);
/// How many tensors are called `before`, a number from 0 up, and `after`.
[[nodiscard]] int count_numbered(const WeightSet& weights, const std::string& before,
                                 const std::string& after);

/// The start of a name in one spelling, and in another.
using NamePairs = std::initializer_list<std::pair<std::string_view, std::string_view>>;
/// Respells the start of `name` by the first pair that fits, from first to second unless
/// `backwards`.
[[nodiscard]] std::string respell(std::string name, NamePairs pairs, bool backwards = false);
/// Takes "`prefix`N." off a name and returns N, or nothing if it does not start so.
[[nodiscard]] std::optional<int> take_index(std::string& name, std::string_view prefix);
/// Takes "`prefix`N." off a name, and returns "N.", or nothing if it does not start so.
[[nodiscard]] std::string take_number(std::string& name, std::string_view prefix);

}  // namespace sparsp
