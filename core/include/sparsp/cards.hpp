#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sparsp/abi.hpp"

namespace sparsp {

struct Card {
  int index = 0;
  std::string name;
  int capability = 0;  ///< 86 for sm_86.
  int multiprocessors = 0;
  std::uint64_t memory_bytes = 0;
  std::string pci_address;  ///< As in "0000:41:00.0".
};

struct CardSearch {
  std::vector<Card> usable;
  std::string obstacle;  ///< If there is no usable card, why.
};

[[nodiscard]] SPARSP_API CardSearch find_cards();

}  // namespace sparsp
