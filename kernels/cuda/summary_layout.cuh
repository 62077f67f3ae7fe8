#pragma once

#include "kernels/cuda/run_product.cuh"
#include "kernels/summaries.hpp"

namespace sparsp::kernels::cuda {

/// One head's summaries, in the type of the queries' tiles.
template <typename ElementType, int HeadSize>
struct HeadSummaries {
  using Element = ElementType;
  static constexpr int kHeadSize = HeadSize;
  static constexpr int kChannelRuns = HeadSize / 64;

  /// Of kSummaryRun blocks. Those past the last are zeros, with a length of 0.
  struct Blocks {
    Square<Element> means[kChannelRuns];      ///< Less `centre`, and rotated as 8-bit queries are.
    Square<Element> variances[kChannelRuns];  ///< Over `usual_variances`.
    Square<Element> values[kChannelRuns];     ///< A column for each channel.
    float mean_steps[kSummaryRun];
    float variance_steps[kSummaryRun];
    float log_lengths[kSummaryRun];  ///< In base 2.
  };

  __device__ static HeadSummaries& of(const Summaries& summaries, int head) {
    return *reinterpret_cast<HeadSummaries*>(summaries.of_head(head));
  }
  __device__ Blocks& run(int index) { return reinterpret_cast<Blocks*>(this + 1)[index]; }

  // What all blocks share is taken out, so that 8 bits serve for what differs.
  float centre[HeadSize];
  float usual_variances[HeadSize];
  float value_steps[HeadSize];
};

/// Calls visit(HeadSummaries*) with a null pointer to those that suit the tiles.
template <typename Visit>
void for_format_of(const TileArray& tiles, Visit visit) {
  const auto with = [&]<typename Element>(Element* /*type*/) {
    tiles.head_size == 64 ? visit(static_cast<HeadSummaries<Element, 64>*>(nullptr))
                          : visit(static_cast<HeadSummaries<Element, 128>*>(nullptr));
  };
  if (tiles.int8_inputs != nullptr) {
    with(static_cast<std::int8_t*>(nullptr));
  } else if (tiles.type == DType::f32) {
    with(static_cast<float*>(nullptr));
  } else {
    with(static_cast<__nv_bfloat16*>(nullptr));
  }
}

}  // namespace sparsp::kernels::cuda
