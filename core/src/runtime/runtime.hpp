#pragma once

#include <map>

#include "device/arithmetic.hpp"
#include "device/cuda_device.hpp"
#include "device/open_devices.hpp"
#include "transfer/fabric.hpp"

namespace sparsp {

/// What a Hardware describes, opened: this process's devices, and what joins them to all others.
struct Runtime {
  /// `terms` are asked for only where there are other processes, which must have the same.
  explicit Runtime(const Hardware& hardware, const std::function<Cluster::Terms()>& terms = {});
  /// Meta devices for this process's ranks, which are those of `topology` from `first_rank` on.
  Runtime(const std::vector<DeviceInfo>& ranks, int first_rank, const Topology& topology,
          Arithmetic own);

  [[nodiscard]] Runtime on_meta_devices() const;

  /// Indices into OpenDevices::wholes().
  [[nodiscard]] std::vector<int> all_cards() const;
  /// The ranks of those cards.
  [[nodiscard]] const Fabric& fabric_among(const std::vector<int>& cards) const;

  /// Whether this process decodes and writes.
  [[nodiscard]] bool is_first() const { return fabric->devices()[0] != nullptr; }

  OpenDevices devices;
  /// Precision::automatic leaves 8 bits to whoever knows the model.
  Arithmetic arithmetic;
  std::optional<std::uint64_t> max_memory_bytes;
  bool may_leave_cards_out = false;  ///< The user left the choice of cards open.
  std::unique_ptr<Cluster> cluster;
  std::unique_ptr<Fabric> fabric;

 private:
  mutable std::map<std::vector<int>, Fabric> among_;
};

/// Freeing memory on a thread without a card would open card 0, and leave the caller on it.
template <std::derived_from<Runtime> State>
void close_on_own_card(std::unique_ptr<State>& state) noexcept {
  const KeepCurrentCard keeper;
  try {
    if (state) state->devices.whole->make_current();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed card is closed too
  }
  state.reset();
}

}  // namespace sparsp
