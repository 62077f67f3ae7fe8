#include "models/component.hpp"

#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {

Component open_component(const std::filesystem::path& usual, const std::filesystem::path& instead,
                         Recognizer* recognize) {
  std::error_code error;
  // The makers' own folders have a config.json too, but in other words.
  const auto is_diffusers_folder = [&] {
    return is_directory(instead, error) &&
           (recognize == nullptr ||
            (exists(instead / "config.json", error) &&
             Config(instead / "config.json").get<std::string>("_class_name", "") != "WanModel"));
  };
  if (instead.empty() || is_diffusers_folder()) {
    const std::filesystem::path& folder = instead.empty() ? usual : instead;
    const Config config(folder / "config.json");
    return {WeightSet(folder), config};
  }
  const WeightSet file(instead);
  if (recognize == nullptr) return {file, Config(usual / "config.json")};
  std::optional<Component> found = recognize(file);
  if (!found)
    reject("{} cannot serve as the model's {}: it holds {}", instead.string(),
           replace_all(usual.filename().string(), "_", " "), describe_contents(file));
  return std::move(*found);
}

std::int64_t size_along(const WeightSet& weights, const std::string& name, int axis) {
  const Shape& shape = weights.find(name).shape;
  const std::int64_t index = axis < 0 ? std::ssize(shape) + axis : axis;
  require(index >= 0 && index < std::ssize(shape) && shape[index] > 0,
          "tensor \"{}\" in {} cannot have the shape {}", name, weights.origin(), describe(shape));
  return shape[index];
}

int count_numbered(const WeightSet& weights, const std::string& before, const std::string& after) {
  int count = 0;
  while (weights.has(fmt::format("{}{}{}", before, count, after))) ++count;
  return count;
}

std::string respell(std::string name, NamePairs pairs, bool backwards) {
  for (const auto& [first, second] : pairs) {
    if (remove_prefix(name, backwards ? second : first))
      return std::string(backwards ? first : second) + name;
  }
  return name;
}

std::string take_number(std::string& name, std::string_view prefix) {
  const std::size_t dot = name.find('.', prefix.size());
  if (!name.starts_with(prefix) || dot == std::string::npos) return {};
  std::string number = name.substr(prefix.size(), dot + 1 - prefix.size());
  name.erase(0, dot + 1);
  return number;
}

std::optional<int> take_index(std::string& name, std::string_view prefix) {
  std::string number = take_number(name, prefix);
  remove_suffix(number, ".");
  return parse_number<int>(number);
}

}  // namespace sparsp
