#include <array>

#include "support/c_guard.hpp"

namespace sparsp {
namespace {

// Fixed, so that storing an error cannot fail in its turn.
thread_local std::array<char, 4096> last_error{};

sparsp_status failed(sparsp_status status, std::string_view message) {
  last_error.at(message.copy(last_error.data(), last_error.size() - 1)) = '\0';
  return status;
}

}  // namespace

sparsp_status run_guarded(void (*work)(const void*), const void* argument) noexcept {
  try {
    work(argument);
    return SPARSP_OK;
  } catch (const InvalidArgument& error) {
    return failed(SPARSP_INVALID, error.what());
  } catch (const Cancelled& error) {
    return failed(SPARSP_CANCELLED, error.what());
  } catch (const std::bad_alloc&) {
    return failed(SPARSP_FAILED, "the computer is out of memory");
  } catch (const std::exception& error) {
    return failed(SPARSP_FAILED, error.what());
  } catch (...) {
    return failed(SPARSP_FAILED, "a callback threw an exception");
  }
}

}  // namespace sparsp

const char* sparsp_last_error() { return sparsp::last_error.data(); }
