#pragma once

#include "sparsp/options.hpp"
#include "support/strings.hpp"

namespace sparsp {

/// The C API's "name=value" strings. Each is taken once, and what nothing takes is refused.
class NamedOptions {
 public:
  explicit NamedOptions(const char* const* list);

  /// Sets what the list has of these options of the table. The last of several counts.
  void take(const std::vector<std::string>& names, RunSettings& settings);
  /// The same for a whole scope, but for the model and the image, which are arguments.
  void take_scope(Option::Scope scope, RunSettings& settings);

  /// One that is not in the table.
  template <typename Number>
  void take_number(const std::string& name, Number& value) {
    for (const std::string& text : take_all(name)) value = require_number<Number>(name, text);
  }

  void require_all_taken() const;

 private:
  [[nodiscard]] std::vector<std::string> take_all(const std::string& name);

  OptionValues left_;
  std::vector<std::string> known_;
};

}  // namespace sparsp
