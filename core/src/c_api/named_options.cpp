#include "c_api/named_options.hpp"

#include <fmt/format.h>

namespace sparsp {

NamedOptions::NamedOptions(const char* const* list) {
  for (; list != nullptr && *list != nullptr; ++list) {
    const std::string text = *list;
    const std::size_t sign = text.find('=');
    require(sign != std::string::npos, "the option \"{}\" is not of the form name=value", text);
    left_[text.substr(0, sign)].push_back(text.substr(sign + 1));
  }
}

std::vector<std::string> NamedOptions::take_all(const std::string& name) {
  known_.push_back(name);
  auto entry = left_.extract(name);
  return entry ? std::move(entry.mapped()) : std::vector<std::string>();
}

Hardware NamedOptions::take_devices() {
  Hardware hardware;
  take("device", hardware.device);
  take("ranks", hardware.ranks);
  take("transport", hardware.transport);
  take("timeout", hardware.timeout_seconds);
  return hardware;
}

void NamedOptions::require_all_taken() const {
  if (!left_.empty())
    reject("there is no option \"{}\" here; use {}", left_.begin()->first, fmt::join(known_, ", "));
}

}  // namespace sparsp
