#include "device/table_stream.hpp"

#include <algorithm>

#include "support/numbers.hpp"

namespace sparsp {

std::vector<void*> TableStream::send(std::initializer_list<std::span<const std::byte>> tables) {
  constexpr std::size_t kAlignment = 16;
  std::size_t total = 0;
  for (const auto& table : tables) total += round_up(table.size(), kAlignment);

  Slot& slot = slots_[next_++ % slots_.size()];
  if (!slot.sent) slot.sent = device_.make_event();
  slot.sent->wait();
  // Room to spare, so that tables of varying size stop causing allocations.
  if (slot.pinned.size() < total) slot.pinned = device_.allocate_pinned(2 * total);
  if (resident_.size() < total) {
    device_.synchronize();
    resident_ = device_.allocate(2 * total);
  }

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
