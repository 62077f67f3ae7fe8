#pragma once

#include <optional>
#include <string>

#include "device/device.hpp"
#include "sparsp/hardware.hpp"

namespace sparsp {

constexpr int kMostRanks = 16;

struct OpenDevices {
  [[nodiscard]] std::vector<Device*> pointers() const;
  /// Each card uncut, or the processor.
  [[nodiscard]] std::vector<Device*> wholes() const;
  /// Which of those a rank lies on.
  [[nodiscard]] int card_of(const Device& rank) const;

  Devices ranks;
  /// The first rank's card, or the processor, uncut: for the stages that run on one device.
  std::unique_ptr<Device> whole;
  Devices other_cards;             ///< Likewise.
  std::vector<std::string> notes;  ///< For the user: cards that could not be opened.
};

/// `choice` is "auto", "cpu", "cuda" or "cuda:0,2". Without `ranks` there is one to a card, and
/// with more ranks than cards the cards are cut into slices.
[[nodiscard]] OpenDevices open_devices(const std::string& choice, std::optional<int> ranks);

/// Meta devices for such ranks and their cards, each with its own count of memory.
[[nodiscard]] OpenDevices meta_devices_for(const std::vector<DeviceInfo>& ranks);

/// One rank, on the card that is next in turn among those of `choice`.
[[nodiscard]] OpenDevices open_one_of(const std::string& choice, int turn);

/// The type to compute in. Throws InvalidArgument if the device cannot.
[[nodiscard]] DType choose_type(const Device& device, Precision precision);

}  // namespace sparsp
