#include "memory/card_limits.hpp"

#include <fmt/core.h>

#include "device/meta_device.hpp"
#include "platform/host_memory.hpp"
#include "support/numbers.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;
/// A desktop takes more when a window opens.
constexpr std::size_t kLeftForADisplay = 512 * kMebibyte;

/// The code of cuBLAS and cuDNN, cuDNN's workspace, NCCL's buffers, and a workspace for each rank's
/// two compute lanes.
std::size_t workspace_bytes(const Runtime& runtime, int card) {
  std::size_t bytes = (runtime.fabric->routes() == "nccl" ? 448 : 64) * kMebibyte;
  for (const auto& rank : runtime.devices.ranks)
    bytes += runtime.devices.card_of(*rank) == card ? 64 * kMebibyte : 0;
  return bytes;
}

}  // namespace

CardBytes operator+(CardBytes left, const CardBytes& right) {
  left.resize(std::max(left.size(), right.size()));
  for (std::size_t card = 0; card < right.size(); ++card) left[card] += right[card];
  return left;
}

CardLimits::CardLimits(const Runtime& runtime, bool has_run, double share) {
  const bool is_imagined = dynamic_cast<const MetaDevice*>(runtime.devices.whole.get()) != nullptr;
  plan_.host_limit_bytes = is_imagined ? SIZE_MAX : free_host_bytes();
  for (Device* device : runtime.devices.wholes()) {
    const DeviceInfo& info = device->info();
    CardMemory& card = plan_.cards.emplace_back(
        CardMemory{"cpu", device->free_bytes() + device->memory_use().now});
    card.cuda_index = info.cuda_index;
    if (info.card < 0) {
      plan_.host_limit_bytes = card.limit_bytes;
      card.limit_bytes -= std::min(card.limit_bytes / 2, 4 * kProgramBytes);
    } else {
      const std::size_t workspaces =
          device->is_cpu() ? 0 : workspace_bytes(runtime, runtime.devices.card_of(*device));
      card.name = fmt::format("cuda:{}", info.card);
      card.library_bytes = info.context_bytes + workspaces;
      card.limit_bytes += info.context_bytes + (has_run ? workspaces : 0);
      if (info.drives_display) card.limit_bytes -= std::min(card.limit_bytes, kLeftForADisplay);
    }
    if (share < 1)
      card.limit_bytes = static_cast<std::size_t>(share * static_cast<double>(card.limit_bytes));
    card.limit_bytes = std::min(card.limit_bytes, runtime.max_memory_bytes.value_or(SIZE_MAX));
  }
}

// With a margin on a card, where the libraries' share is an estimate and the allocator loses a
// little.
std::size_t CardLimits::room_for(std::size_t bytes, int card) const {
  const std::size_t libraries = plan_.cards[card].library_bytes;
  return libraries > 0 ? (bytes + libraries) / 50 * 51 : bytes;
}

std::size_t CardLimits::spare_beside(std::size_t bytes, int card) const {
  const std::size_t limit = plan_.cards[card].limit_bytes;
  return (limit - std::min(limit, room_for(bytes, card))) / 51 * 50;
}

std::optional<int> CardLimits::overfull_card(const CardBytes& bytes) const {
  for (int card = 0; card < count_of(bytes); ++card) {
    if (!fits(bytes[card], card)) return card;
  }
  return std::nullopt;
}

}  // namespace sparsp
