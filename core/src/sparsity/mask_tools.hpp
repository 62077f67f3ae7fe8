#pragma once

#include "sparsp/mask.hpp"

namespace sparsp {

/// Cuts each block into `factor` smaller ones, and keeps the first `blocks` of them.
[[nodiscard]] BlockMask refine(const BlockMask& coarse, int factor, int blocks);

/// Appends blocks of text, which sees everything and is seen by everything.
[[nodiscard]] BlockMask with_text(BlockMask video, int text_blocks);

}  // namespace sparsp
