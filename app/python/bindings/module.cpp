#include <fmt/format.h>

#include <future>

#include "bindings.hpp"
#include "support/require.hpp"

namespace sparsp::python {

OptionValues values_of(const Options& options) {
  OptionValues values;
  for (const auto& [name, text] : options) values[name].emplace_back(text.c_str(), text.size());
  return values;
}

RunSettings settings_from(const Options& options, const std::vector<std::string>& others) {
  RunSettings settings;
  for (const auto& [name, texts] : values_of(options)) {
    const Option* option = find_option(name);
    if (option == nullptr ||
        (option->scope != Option::Scope::hardware && std::ranges::count(others, name) == 0))
      reject("there is no option \"{}\" here; use {}, or one for the hardware", name,
             fmt::join(others, ", "));
    option->set(settings, texts.back());
  }
  return settings;
}

nb::str as_text(const std::string& bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

void run_interruptibly(const std::function<void(const std::function<bool()>&)>& work,
                       const std::function<void()>& poll) {
  constexpr std::chrono::milliseconds kInterval(50);
  std::atomic<bool> is_cancelled = false;
  std::future<void> running =
      std::async(std::launch::async, [&] { work([&] { return is_cancelled.load(); }); });
  try {
    for (bool is_done = false; !is_done;) {
      {
        const nb::gil_scoped_release released;
        is_done = running.wait_for(kInterval) == std::future_status::ready;
      }
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      poll();
    }
  } catch (...) {
    is_cancelled = true;
    const nb::gil_scoped_release released;
    running.wait();
    throw;
  }
  running.get();
}

}  // namespace sparsp::python

NB_MODULE(_native, module) {  // NOLINT: nanobind's own declarations
  using namespace sparsp::python;
  // Other programs keep our objects until the interpreter is gone.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& failure, void*) {
    try {
      std::rethrow_exception(failure);
    } catch (const sparsp::InvalidArgument& error) {
      PyErr_SetObject(PyExc_ValueError, as_text(error.what()).ptr());
    } catch (const std::runtime_error& error) {
      PyErr_SetObject(PyExc_RuntimeError, as_text(error.what()).ptr());
    }
  });
  module.attr("version") = SPARSP_VERSION;
  bind_generate(module);
  bind_pass(module);
  bind_attention(module);
}
