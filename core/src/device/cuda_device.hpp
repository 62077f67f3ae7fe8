#pragma once

#include "device/device.hpp"
#include "sparsp/cards.hpp"

namespace sparsp {

/// Cuts a card into `slices` devices with multiprocessors of their own.
[[nodiscard]] Devices open_card(const Card& card, int slices);

}  // namespace sparsp
