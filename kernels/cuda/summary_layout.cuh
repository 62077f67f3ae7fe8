#pragma once

#include "kernels/cuda/run_product.cuh"
#include "kernels/summaries.hpp"

namespace sparsp::kernels::cuda {

/// A number for each column of a run, dealt so that the lanes' loads meet in no bank.
struct alignas(16) ColumnNumbers {
  __device__ void set(int column, float number) {
    numbers[column % 16 / 4][column / 16][column % 4] = number;
  }

  __device__ Chunk<16> of_lane() const {
    Chunk<16> own;
#pragma unroll
    for (int i = 0; i < 16; ++i) own[i] = load<4>(numbers[i / 4][lane_id() % 4])[i % 4];
    return own;
  }

  float numbers[4][4][4];
};

/// One head's summaries, in the type of the queries' tiles.
template <typename ElementType, int HeadSize>
struct HeadSummaries {
  using Element = ElementType;
  static constexpr int kHeadSize = HeadSize;
  static constexpr int kChannelRuns = HeadSize / 64;

  /// Of kSummaryRun blocks. Those past the last are zeros, with a length of 0.
  struct Keys {
    Square<Element> means[kChannelRuns];      ///< Less `centre`, and rotated as 8-bit queries are.
    Square<Element> variances[kChannelRuns];  ///< Over `usual_variances`.
    ColumnNumbers mean_steps;
    ColumnNumbers variance_steps;
    ColumnNumbers log_lengths;  ///< In base 2.
  };
  struct Blocks : Keys {
    Square<Element> values[kChannelRuns];  ///< A column for each channel.
  };
  /// A column for each channel of the values, rotated as the means are.
  struct Covariance {
    Square<Element> columns[kChannelRuns][kChannelRuns];
    float steps[HeadSize];
  };

  __device__ static HeadSummaries& of(const Summaries& summaries, int head) {
    return *reinterpret_cast<HeadSummaries*>(summaries.of_head(head));
  }
  __device__ Blocks& run(int index) { return reinterpret_cast<Blocks*>(this + 1)[index]; }

  // What all blocks share is taken out, so that 8 bits serve for what differs.
  float centre[HeadSize];
  float usual_variances[HeadSize];
  float value_steps[HeadSize];
  Covariance covariance;
};

/// Brings a thread block the next part of the summaries while it works on one. Only 8-bit ones
/// leave room for that in shared memory; the others are read where they lie.
template <typename Head, typename Largest>
class Prefetcher {
 public:
  static constexpr int kSharedBytes = kIsInt8<typename Head::Element> ? 2 * sizeof(Largest) : 0;

  template <typename Part>
  __device__ void fetch(const Part& part) {
    static_assert(sizeof(Part) <= sizeof(Largest));
    if constexpr (kSharedBytes > 0) {
      turn_ ^= 1;
#pragma unroll
      for (int first = 0; first < sizeof(Part); first += 16 * kThreads) {
        const int offset = first + 16 * threadIdx.x;
        fetch_piece(shared_address(slot()) + offset, reinterpret_cast<const char*>(&part) + offset,
                    offset < sizeof(Part));
      }
      commit_fetches();
    }
  }

  /// The part that was fetched last. It lasts until the fetch after the next.
  template <typename Part>
  __device__ const Part& take(const Part& part) const {
    if constexpr (kSharedBytes > 0) {
      await_fetches();
      return *reinterpret_cast<const Part*>(slot());
    } else {
      return part;
    }
  }

 private:
  __device__ const char* slot() const {
    extern __shared__ __align__(128) char slots[];
    return slots + turn_ * sizeof(Largest);
  }

  int turn_ = 0;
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
