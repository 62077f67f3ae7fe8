#include "device/table_stream.hpp"

#include <algorithm>

#include "support/numbers.hpp"

namespace sparsp {

void TableStream::reserve(std::size_t bytes) {
  if (resident_.size() >= bytes) return;
  device_.synchronize();
  resident_ = device_.allocate(bytes);
  for (Slot& slot : slots_) {
    slot.pinned = device_.allocate_pinned(bytes);
    slot.sent = device_.make_event();
  }
}

std::vector<void*> TableStream::send(std::initializer_list<std::span<const std::byte>> tables) {
  constexpr std::size_t kAlignment = 16;
  std::size_t total = 0;
  for (const auto& table : tables) total += round_up(table.size(), kAlignment);
  reserve(std::max(total, kAlignment));
  Slot& slot = slots_[next_++ % slots_.size()];
  device_.await(*slot.sent);

  std::vector<void*> addresses;
  std::size_t offset = 0;
  for (const auto& table : tables) {
    std::ranges::copy(table, slot.pinned.data() + offset);
    addresses.push_back(resident_.data() + offset);
    offset += round_up(table.size(), kAlignment);
  }
  device_.copy(resident_.data(), slot.pinned.data(), total, Lane::compute);
  device_.record(*slot.sent, Lane::compute);
  return addresses;
}

}  // namespace sparsp
