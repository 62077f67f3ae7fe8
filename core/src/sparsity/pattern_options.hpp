#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sparsity/token_order.hpp"

namespace sparsp {

/// The text "PATTERN:key=value,key=value". `file=` takes all that follows, so a path may hold
/// commas. Reading a wrong value throws InvalidArgument.
class PatternOptions {
 public:
  explicit PatternOptions(const std::string& text);

  [[nodiscard]] const std::string& pattern() const { return pattern_; }
  /// Whether it is given, and not read yet.
  [[nodiscard]] bool has(const std::string& key) const { return unread_.contains(key); }
  [[nodiscard]] std::optional<std::string> text(const std::string& key);
  [[nodiscard]] int count(const std::string& key, int fallback);
  /// Above 0 and at most 1.
  [[nodiscard]] double share(const std::string& key, double fallback);
  /// Written as 3x3x5.
  [[nodiscard]] Axes axes(const std::string& key, const Axes& fallback);

  /// Refuses keys that nothing has read, and lists the ones that were.
  void require_all_read() const;

  /// The text with every value that has been read, given or not, for the pattern of that name.
  [[nodiscard]] std::string resolved(std::string_view name) const;

 private:
  template <typename Value>
  Value noted(const std::string& key, Value value);

  std::string pattern_;
  std::map<std::string, std::string> unread_;
  std::vector<std::string> known_;
  std::vector<std::string> used_;
  std::optional<std::string> file_;
};

/// The mask or table that such a text names, if any.
[[nodiscard]] std::optional<std::filesystem::path> sparsity_file(const std::string& text);
/// The same text with that file, if it names one, in another place.
[[nodiscard]] std::string with_sparsity_file(const std::string& text,
                                             const std::filesystem::path& file);

}  // namespace sparsp
