#pragma once

#include "device/device.hpp"
#include "sparsp/cards.hpp"

namespace sparsp {

/// Cuts a card into `slices` devices with multiprocessors of their own.
[[nodiscard]] Devices open_card(const Card& card, int slices);

/// The same into parts of these sizes, which can pace their copies. One that `convolves` may need
/// to run on the whole card.
[[nodiscard]] Devices open_parts_of(const Card& card, const std::vector<int>& multiprocessors,
                                    bool convolves);

/// To or from memory on a card that need not be one of ours, behind what is queued on its
/// cudaStream_t. Returns when it is done.
void copy_on_stream(void* to, const void* from, std::size_t bytes, int card, void* stream);

/// Gives the calling thread its CUDA context back, which the caller of a public function relies on.
class KeepCurrentCard {
 public:
  KeepCurrentCard();
  KeepCurrentCard(const KeepCurrentCard&) = delete;
  KeepCurrentCard& operator=(const KeepCurrentCard&) = delete;
  ~KeepCurrentCard();  // NOLINT(performance-trivially-destructible): only without CUDA
};

}  // namespace sparsp
