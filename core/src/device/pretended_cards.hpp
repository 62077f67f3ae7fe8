#pragma once

#include <optional>

#include "device/device.hpp"
#include "sparsp/cards.hpp"

// Parts of one card, or of the processor, that behave as cards of their own, for tests and
// benchmarks. Each has its own weights, link and memory, and none has peer access. Memory, events
// or kernels that are used on the wrong one throw std::logic_error.

namespace sparsp {

struct Pretence {
  int processors = 1;  ///< Multiprocessors or threads.
  std::optional<double> link_bytes_per_second;
  std::optional<std::size_t> memory_bytes;
  std::size_t taken_bytes = 0;  ///< Of those, by another program that the plan knows nothing of.
};

/// From SPARSP_PRETEND, which has "PROCESSORS[:GB/S[:GIB[:GIB]]]" for each card. Empty if it is not
/// set.
[[nodiscard]] std::vector<Pretence> read_pretences();

/// A device for each, cut from `real` or else from the processor.
[[nodiscard]] Devices open_pretended(std::span<const Pretence> cards,
                                     const std::optional<Card>& real, bool convolves = false);

}  // namespace sparsp
