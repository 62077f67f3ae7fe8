#include "platform/bus_guard.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

namespace sparsp {

/// A handler can take no lock, so the list only grows, and its slots are used again.
struct BusGuard::Slot {
  std::atomic<char*> begin = nullptr;
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> has_tripped = false;
  Slot* next = nullptr;
};

namespace {

std::atomic<BusGuard::Slot*> first_slot;
struct sigaction earlier_action;
std::size_t page_bytes;

void on_bus_error(int number, siginfo_t* fault, void* context) {
  for (BusGuard::Slot* slot = first_slot; slot != nullptr; slot = slot->next) {
    const std::size_t size = slot->size;
    char* begin = slot->begin;
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(fault->si_addr) - reinterpret_cast<std::uintptr_t>(begin);
    if (fault->si_code <= 0 || offset >= size) continue;
    slot->has_tripped = true;
    const std::size_t kept = offset / page_bytes * page_bytes;
    if (::mmap(begin + kept, size - kept, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) != MAP_FAILED)
      return;
  }
  if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(number, fault, context);
    return;
  }
  ::sigaction(SIGBUS, &earlier_action, nullptr);
  std::raise(SIGBUS);
}

}  // namespace

BusGuard::BusGuard(std::span<char> mapping) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (first_slot == nullptr) {
    page_bytes = ::sysconf(_SC_PAGESIZE);
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, &earlier_action);
  }
  slot_ = first_slot;
  while (slot_ != nullptr && slot_->size != 0) slot_ = slot_->next;
  if (slot_ == nullptr) first_slot = slot_ = new Slot{.next = first_slot};
  slot_->has_tripped = false;
  slot_->begin = mapping.data();
  slot_->size = mapping.size();
}

BusGuard::~BusGuard() { slot_->size = 0; }

bool BusGuard::has_tripped() const { return slot_->has_tripped; }

}  // namespace sparsp
