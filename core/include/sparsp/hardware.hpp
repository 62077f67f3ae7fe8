#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sparsp/abi.hpp"

namespace sparsp {

enum class Precision : std::uint8_t {
  automatic,  ///< On a GPU int8 for full-size models and bf16 for smaller ones. fp32 on the CPU.
  fp32,
  bf16,
  /// Self-attention, its transfers and the blocks' linear layers in 8-bit integers. The rest is
  /// bf16 on a GPU, and fp32 on the CPU.
  int8
};

enum class TransportKind : std::uint8_t {
  automatic,  ///< As `peer` between cards, and `staged` between slices of one card.
  staged,     ///< Through pinned host memory.
  peer,       ///< Directly, for each pair where a test copy arrives intact and sooner.
  /// Under mpirun, srun or torchrun, each process is then one rank of the same job. All of them
  /// must make the same calls, and only rank 0 gets frames and writes files.
  nccl
};

struct Hardware {
  std::string device = "auto";  ///< "auto", "cpu", "cuda" or a list such as "cuda:0,2".
  /// 1 to 16; one to a card if unset. More ranks than cards cuts the cards into slices.
  std::optional<int> ranks;
  Precision precision = Precision::automatic;
  TransportKind transport = TransportKind::automatic;
  /// The longest wait for a device or another rank. If unset, two minutes, or hours on the CPU.
  std::optional<double> timeout_seconds;
  /// The most to take of each card, the driver's share included. If unset, what is free.
  std::optional<std::uint64_t> max_memory_bytes;
};

/// This process's rank, if mpirun, srun or torchrun started it as one of several.
[[nodiscard]] SPARSP_API std::optional<int> launched_rank();

}  // namespace sparsp
