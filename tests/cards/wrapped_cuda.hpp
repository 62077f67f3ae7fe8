#pragma once

#include <cstddef>

// The linker sends a program's calls of CUDA through wrapped_cuda.cpp, which shows one card as
// several. None has peer access, and a handle or pointer that is used on the wrong one aborts.

namespace sparsp::testing {

/// The last has that much memory.
void show_cards(int count, std::size_t last_bytes);

}  // namespace sparsp::testing
