#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "sparsp/options.hpp"

namespace sparsp::python {

namespace nb = nanobind;

/// Bytes, since a file's name need not be UTF-8.
using Options = std::vector<std::pair<std::string, nb::bytes>>;

[[nodiscard]] OptionValues values_of(const Options& options);
/// Throws InvalidArgument for an option that is neither the hardware's nor one of `others`.
[[nodiscard]] RunSettings settings_from(const Options& options,
                                        const std::vector<std::string>& others);
[[nodiscard]] nb::str as_text(const std::string& bytes);

/// Runs `work` on a thread of its own, without the GIL. Meanwhile this one looks for signals and
/// calls `poll`. What either raises makes `should_cancel` true, and is raised once the work has
/// stopped.
void run_interruptibly(const std::function<void(const std::function<bool()>& should_cancel)>& work,
                       const std::function<void()>& poll);

void bind_generate(nb::module_& module);
void bind_pass(nb::module_& module);
void bind_attention(nb::module_& module);

}  // namespace sparsp::python
