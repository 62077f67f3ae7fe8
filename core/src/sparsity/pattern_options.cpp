#include "sparsity/pattern_options.hpp"

#include <fmt/format.h>

#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {

PatternOptions::PatternOptions(const std::string& text) {
  const std::size_t colon = text.find(':');
  if (text.ends_with(".npy") && !text.starts_with("npy:")) {
    pattern_ = "npy";
    unread_["file"] = text;
    return;
  }
  pattern_ = text.substr(0, colon);
  std::string rest = colon == std::string::npos ? "" : text.substr(colon + 1);
  if (pattern_ == "npy" && rest.ends_with(".npy") && rest.find("file=") == std::string::npos) {
    rest.insert(0, "file=");
  }
  while (!rest.empty()) {
    const std::string option = rest.starts_with("file=") ? rest : rest.substr(0, rest.find(','));
    const std::size_t equals = option.find('=');
    require(equals != std::string::npos, "the sparsity option \"{}\" must be written as key=value",
            option);
    unread_[option.substr(0, equals)] = option.substr(equals + 1);
    rest.erase(0, option.size() + 1);
  }
}

std::optional<std::string> PatternOptions::text(const std::string& key) {
  known_.push_back(key);
  auto entry = unread_.extract(key);
  if (entry && key == "file") file_ = entry.mapped();
  return entry ? std::optional(entry.mapped()) : std::nullopt;
}

template <typename Value>
Value PatternOptions::noted(const std::string& key, Value value) {
  if constexpr (std::is_same_v<Value, Axes>) {
    used_.push_back(fmt::format("{}={}", key, fmt::join(value, "x")));
  } else {
    used_.push_back(fmt::format("{}={}", key, value));
  }
  return value;
}

std::string PatternOptions::resolved(std::string_view name) const {
  return fmt::format("{}:{}{}", name, fmt::join(used_, ","), file_ ? ",file=" + *file_ : "");
}

int PatternOptions::count(const std::string& key, int fallback) {
  const auto given = text(key);
  if (!given) return noted(key, fallback);
  const int value = parse_number<int>(*given).value_or(-1);
  require(value >= 0, "the sparsity option {} is \"{}\"; it must be a whole number", key, *given);
  return noted(key, value);
}

double PatternOptions::share(const std::string& key, double fallback) {
  const auto given = text(key);
  if (!given) return noted(key, fallback);
  const double value = parse_number<double>(*given).value_or(0);
  require(value > 0 && value <= 1,
          "the sparsity option {} is \"{}\"; it must be above 0 and at most 1", key, *given);
  return noted(key, value);
}

Axes PatternOptions::axes(const std::string& key, const Axes& fallback) {
  const auto given = text(key);
  if (!given) return noted(key, fallback);
  const std::vector<std::string> parts = split(*given, 'x');
  Axes sizes{};
  for (std::size_t axis = 0; axis < 3 && parts.size() == 3; ++axis) {
    sizes[axis] = parse_number<std::int16_t>(parts[axis]).value_or(0);
  }
  require(std::ranges::min(sizes) > 0,
          "the sparsity option {} is \"{}\"; it must be frames x rows x columns, as in 3x3x5", key,
          *given);
  return noted(key, sizes);
}

void PatternOptions::require_all_read() const {
  if (unread_.empty()) return;
  reject("the sparsity pattern {} has no option \"{}\"; it has {}", pattern_,
         unread_.begin()->first, fmt::join(known_, ", "));
}

std::optional<std::filesystem::path> sparsity_file(const std::string& text) {
  return PatternOptions(text).text("file");
}

std::string with_sparsity_file(const std::string& text, const std::filesystem::path& file) {
  const auto old = sparsity_file(text);
  if (!old) return text;
  const std::string start = text.substr(0, text.size() - old->string().size());
  const bool is_bare = start.empty() || start == "npy:";
  return (is_bare && file.extension() != ".npy" ? "npy:file=" : start) + file.string();
}

}  // namespace sparsp
