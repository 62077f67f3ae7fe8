#pragma once

#include "transfer/transport.hpp"

namespace sparsp {

struct CopyOptions {
  /// [to]: one bit for each rank whose memory it reads directly. Empty if none does.
  std::vector<std::uint64_t> direct_from;
  /// Pinned memory for each rank, whatever the size of an exchange.
  std::size_t pool_bytes = std::size_t{64} << 20U;
};

/// Moves data with the devices' copy engines, which also do all the waiting.
///
/// A pair without a direct route goes through the sender's pool, in waves, so that one rank
/// downloads while another still uploads. What several ranks need is uploaded once.
[[nodiscard]] std::unique_ptr<Transport> make_copy_transport(Team& team, CopyOptions options = {});

}  // namespace sparsp
