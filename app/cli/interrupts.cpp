#include "interrupts.hpp"

#include <atomic>
#include <csignal>

namespace sparsp::cli {
namespace {

std::atomic<bool> interrupted{false};  // set by a signal

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
}

bool is_interrupted() { return interrupted; }

}  // namespace sparsp::cli
