#pragma once

#include <cuda_bf16.h>

#include <cstdint>
#include <initializer_list>

#include "kernels/matrix.hpp"

namespace sparsp::kernels::cuda {

/// Elements that a thread moves at once: 16 bytes of bf16.
constexpr int kWide = 8;
constexpr int kThreads = 256;
constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

/// Neighbouring elements of a row, held as fp32 whatever their type in memory.
template <int Width>
struct Chunk {
  float values[Width];

  __device__ float& operator[](int index) { return values[index]; }
  __device__ float operator[](int index) const { return values[index]; }
};

template <typename Element, int Width>
struct alignas(Width * sizeof(Element) < 16 ? Width * sizeof(Element) : 16) Stored {
  Element values[Width];
};

template <int Width, typename Element>
__device__ inline Chunk<Width> load(const Element* from) {
  const auto stored = *reinterpret_cast<const Stored<Element, Width>*>(from);
  Chunk<Width> chunk;
#pragma unroll
  for (int i = 0; i < Width; ++i) chunk[i] = static_cast<float>(stored.values[i]);
  return chunk;
}

template <int Width, typename Element>
__device__ inline void store(const Chunk<Width>& chunk, Element* to) {
  Stored<Element, Width> stored;
#pragma unroll
  for (int i = 0; i < Width; ++i) stored.values[i] = static_cast<Element>(chunk[i]);
  *reinterpret_cast<Stored<Element, Width>*>(to) = stored;
}

template <int Width>
__device__ inline Chunk<Width> load(const void* data, DType type, std::int64_t index) {
  return type == DType::f32 ? load<Width>(static_cast<const float*>(data) + index)
                            : load<Width>(static_cast<const __nv_bfloat16*>(data) + index);
}

template <int Width>
__device__ inline void store(const Chunk<Width>& chunk, void* data, DType type,
                             std::int64_t index) {
  if (type == DType::f32) {
    store(chunk, static_cast<float*>(data) + index);
  } else {
    store(chunk, static_cast<__nv_bfloat16*>(data) + index);
  }
}

template <int Width>
__device__ inline Chunk<Width> load(const Matrix& matrix, std::int64_t row, int column) {
  return load<Width>(matrix.data, matrix.type, row * matrix.stride + column);
}

template <int Width>
__device__ inline void store(const Chunk<Width>& chunk, const Matrix& matrix, std::int64_t row,
                             int column) {
  store(chunk, matrix.data, matrix.type, row * matrix.stride + column);
}

__device__ inline float silu(float x) { return __fdividef(x, 1 + __expf(-x)); }

__device__ inline float tanh_gelu(float x) {
  return __fdividef(x, 1 + __expf(x * fmaf(x * x, -0.0713548163F, -1.5957691216F)));
}

/// Whether every row of every operand can be moved in wide chunks.
inline bool are_wide(std::initializer_list<Matrix> operands) {
  for (const Matrix& operand : operands) {
    const bool aligned = reinterpret_cast<std::uintptr_t>(operand.data) % 16 == 0;
    if (!aligned || operand.columns % kWide != 0 || operand.stride % kWide != 0) return false;
  }
  return true;
}

inline unsigned blocks_for(std::int64_t items, int per_block = kThreads) {
  return static_cast<unsigned>((items + per_block - 1) / per_block);
}

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

}  // namespace sparsp::kernels::cuda
