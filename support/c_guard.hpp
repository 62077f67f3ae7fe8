#pragma once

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

/// Leaves `handle` null if `make`, which returns a std::unique_ptr, fails.
template <typename Handle, typename Make>
sparsp_status open_guarded(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *non_null(handle, "the place for the handle") = nullptr;
    *handle = make().release();
  });
}

}  // namespace sparsp
