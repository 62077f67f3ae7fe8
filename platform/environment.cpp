#include "platform/environment.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

namespace sparsp {

std::optional<std::string> read_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library sets none
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::filesystem::path home_folder() { return read_variable("HOME").value_or("/"); }

std::filesystem::path cache_folder() {
  return read_variable("XDG_CACHE_HOME").value_or(home_folder() / ".cache");
}

std::filesystem::path state_folder() {
  return read_variable("XDG_STATE_HOME").value_or(home_folder() / ".local/state");
}

std::filesystem::path binary_folder() {
  static const char kWithinBinary = 0;
  Dl_info binary{};
  std::error_code error;
  return ::dladdr(&kWithinBinary, &binary) != 0
             ? std::filesystem::canonical(binary.dli_fname, error).parent_path()
             : "";
}

bool has_nvidia_driver() { return ::access("/dev/nvidiactl", F_OK) == 0; }

bool is_error_output_a_terminal() { return ::isatty(STDERR_FILENO) != 0; }

}  // namespace sparsp
