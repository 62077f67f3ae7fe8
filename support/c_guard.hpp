#pragma once

#include <cstring>
#include <map>
#include <vector>

#include "sparsp/sparsp.h"
#include "support/require.hpp"

namespace sparsp {

/// Turns what `work` throws into a status and the thread's last error. Exported for the encoders.
SPARSP_EXPORT sparsp_status run_guarded(void (*work)(const void*), const void* argument) noexcept;

template <typename Work>
sparsp_status guarded(const Work& work) noexcept {
  return run_guarded([](const void* own) { (*static_cast<const Work*>(own))(); }, &work);
}

template <typename Value>
Value* non_null(Value* pointer, const char* name) {
  if (pointer == nullptr) reject("{} is a null pointer", name);
  return pointer;
}

inline void cancel_if(int answer) {
  if (answer != 0) throw Cancelled();
}

/// With zeros for the fields that are later than the caller's header.
template <typename Table>
Table as_given(const Table* given) {
  Table own{};
  if (given == nullptr) return own;
  require(given->size >= 2 * sizeof(size_t), "a struct's size must be set to its sizeof");
  std::memcpy(&own, given, std::min(given->size, sizeof own));
  return own;
}

/// From a list of "name=value" that ends with a null pointer, or is one.
inline std::map<std::string, std::vector<std::string>> options_by_name(const char* const* list) {
  std::map<std::string, std::vector<std::string>> values;
  for (; list != nullptr && *list != nullptr; ++list) {
    const std::string text = *list;
    const std::size_t sign = text.find('=');
    require(sign != std::string::npos, "the option \"{}\" is not of the form name=value", text);
    values[text.substr(0, sign)].push_back(text.substr(sign + 1));
  }
  return values;
}

/// Leaves `handle` null if `make`, which returns a std::unique_ptr, fails.
template <typename Handle, typename Make>
sparsp_status open_guarded(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *non_null(handle, "the place for the handle") = nullptr;
    *handle = make().release();
  });
}

}  // namespace sparsp
