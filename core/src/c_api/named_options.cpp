#include "c_api/named_options.hpp"

#include <fmt/format.h>

#include "support/c_guard.hpp"

namespace sparsp {

NamedOptions::NamedOptions(const char* const* list) : left_(options_by_name(list)) {}

std::vector<std::string> NamedOptions::take_all(const std::string& name) {
  known_.push_back(name);
  auto entry = left_.extract(name);
  return entry ? std::move(entry.mapped()) : std::vector<std::string>();
}

void NamedOptions::take(const std::vector<std::string>& names, RunSettings& settings) {
  for (const std::string& name : names) {
    for (const std::string& text : take_all(name)) find_option(name)->set(settings, text);
  }
}

void NamedOptions::take_scope(Option::Scope scope, RunSettings& settings) {
  for (const Option& option : all_options()) {
    if (option.scope == scope && option.name != "model") take({option.name}, settings);
  }
}

void NamedOptions::require_all_taken() const {
  if (!left_.empty())
    reject("there is no option \"{}\" here; use {}", left_.begin()->first, fmt::join(known_, ", "));
}

}  // namespace sparsp
