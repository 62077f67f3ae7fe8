#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "kernels/no_room.hpp"

namespace sparsp::kernels::cuda {

/// `doing` completes "CUDA failed while ...".
inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would be blamed for it too
  const auto message =
      std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) throw NoRoom(message);
  throw std::runtime_error(message);
}

template <auto Destroy>
struct Destroyer {
  template <typename Handle>
  void operator()(Handle handle) const {
    Destroy(handle);
  }
};

/// Owns a handle of one of NVIDIA's C libraries.
template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Workspace = Owned<void*, cudaFree>;

[[nodiscard]] inline Workspace allocate_workspace(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocating a workspace");
  return Workspace(memory);
}

[[nodiscard]] inline int current_card() {
  int card = 0;
  check(cudaGetDevice(&card), "finding the current card");
  return card;
}

[[nodiscard]] inline int current_device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, current_card()), "reading the card's properties");
  return value;
}

}  // namespace sparsp::kernels::cuda
