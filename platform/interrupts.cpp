#include "platform/interrupts.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

namespace sparsp {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Clock::time_point kNever;
std::atomic<Clock::time_point> first_interrupt{kNever};

void on_signal(int number) {
  // `timeout` and launchers signal the process and then its group, which is one request.
  constexpr std::chrono::milliseconds kEcho(500);
  Clock::time_point first = kNever;
  if (first_interrupt.compare_exchange_strong(first, Clock::now()) || Clock::now() - first < kEcho)
    return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  // A reader of the messages that goes away, as `head` does, is no reason to lose the video.
  std::signal(SIGPIPE, SIG_IGN);
  // A lost terminal saves the run too, unless nohup has asked to go on.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
}

bool is_interrupted() { return first_interrupt.load() != kNever; }

}  // namespace sparsp
