#pragma once

#include <map>

#include "sparsp/names.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {

/// The C API's "name=value" strings. Each is taken once, and what nothing takes is refused.
class NamedOptions {
 public:
  explicit NamedOptions(const char* const* list);

  /// Leaves `value` alone unless the option is there. The last of several counts.
  template <typename Value>
  void take(const std::string& name, Value& value) {
    for (const std::string& text : take_all(name)) parse(name, text, value);
  }
  [[nodiscard]] std::vector<std::string> take_all(const std::string& name);
  [[nodiscard]] Hardware take_devices();
  void require_all_taken() const;

  template <typename Value>
  static void parse(const std::string& name, const std::string& text, Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string>) {
      require(!text.empty() || std::is_same_v<Value, std::string>,
              "the option {} needs a file name", name);
      value = text;
    } else if constexpr (std::is_same_v<Value, bool>) {
      require(text == "true" || text == "false", "the option {} must be true or false", name);
      value = text == "true";
    } else if constexpr (std::is_enum_v<Value>) {
      value = checked(name, text, value_named<Value>(text));
    } else if constexpr (std::is_arithmetic_v<Value>) {
      value = checked(name, text, parse_number<Value>(text));
    } else {
      parse(name, text, value.emplace());
    }
  }

  template <typename Value>
  static Value checked(const std::string& name, const std::string& text,
                       const std::optional<Value>& value) {
    if (!value) reject("the option {} cannot be \"{}\"", name, text);
    return *value;
  }

 private:
  std::map<std::string, std::vector<std::string>> left_;
  std::vector<std::string> known_;
};

}  // namespace sparsp
