#pragma once

#include <cstdint>
#include <span>

namespace sparsp {

/// Packed 8-bit RGB, top row first. The pixels last only for the call.
struct Frame {
  int index = 0;
  int width = 0;
  int height = 0;
  std::span<const std::uint8_t> rgb;
  /// If one CUDA card decoded the whole frame: its index, and the same bytes in its memory.
  int card = -1;
  const void* rgb_on_card = nullptr;
};

/// All of a video's sound, from its first frame on, in -1..1. The samples last only for the call.
struct Sound {
  int sample_rate = 0;
  std::span<const float> left, right;
};

}  // namespace sparsp
