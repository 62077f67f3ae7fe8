#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace sparsp {

/// The most that a card, or the processor, holds in each stage of a run.
struct CardMemory {
  std::string name;  ///< "cuda:0" or "cpu".
  std::uint64_t limit_bytes = 0;
  /// An estimate for the driver and NVIDIA's libraries, which the three below include.
  std::uint64_t library_bytes = 0;
  std::uint64_t encode_bytes = 0;
  std::uint64_t denoise_bytes = 0;
  std::uint64_t decode_bytes = 0;
  std::uint64_t streamed_bytes = 0;  ///< Of weights, in every pass.
  int cuda_index = -1;
  bool takes_steps = true;
  bool decodes = false;

  [[nodiscard]] std::uint64_t peak_bytes() const {
    return std::max({encode_bytes, denoise_bytes, decode_bytes});
  }
};

/// How a run fits into the memory of this process's devices.
struct MemoryPlan {
  std::vector<CardMemory> cards;
  /// Without the mapped weights, whose pages the system can take back.
  std::uint64_t host_bytes = 0;
  std::uint64_t pinned_bytes = 0;  ///< Part of that.
  std::uint64_t host_limit_bytes = 0;

  /// On the card that streams most: the transformer's weights that stay, and those that come to it
  /// in every pass.
  std::uint64_t resident_bytes = 0;
  std::uint64_t streamed_bytes = 0;
  int pieces = 1;             ///< A rank's tokens go through the linear layers in this many.
  int decoding_rounds = 1;    ///< The picture is decoded in this many strips, one after another.
  bool keeps_weights = true;  ///< Otherwise each stage frees the weights of the one before.
  std::vector<std::string> notes;  ///< For the user: what fitting costs.
  double decoding_gain = 1;        ///< Predicted, over the fewest cards that could decode.
};

}  // namespace sparsp
