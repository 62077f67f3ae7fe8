#pragma once

#include <span>

namespace sparsp {

/// While it lasts, a page of a mapped file that the system cannot supply reads as zeros, instead of
/// ending the process with SIGBUS. Any other SIGBUS goes to the handler that was there before.
class BusGuard {
 public:
  explicit BusGuard(std::span<char> mapping);
  BusGuard(const BusGuard&) = delete;
  BusGuard& operator=(const BusGuard&) = delete;
  ~BusGuard();

  /// Whether any page has been replaced.
  [[nodiscard]] bool has_tripped() const;

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace sparsp
