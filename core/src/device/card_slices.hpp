#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <vector>

namespace sparsp {

/// Some of a card's multiprocessors, held by a green context; or the whole card, without one.
struct CardSlice {
  CUgreenCtx context = nullptr;  ///< Lasts as long as the process.
  int multiprocessors = 0;
  bool runs_clusters = false;  ///< Large ones, which cuDNN cannot be kept from.

  /// A new stream whose kernels run on this slice alone. The card must be current.
  [[nodiscard]] cudaStream_t make_stream(bool is_urgent) const;
};

/// Equal slices of the current card. Where the driver cannot cut it so, the slices share it whole.
[[nodiscard]] std::vector<CardSlice> slice_card(int card, int multiprocessors, int count);

/// Slices of these sizes. Throws InvalidArgument if the driver cannot cut it so.
[[nodiscard]] std::vector<CardSlice> slice_card_unequally(int card, const std::vector<int>& sizes);

}  // namespace sparsp
