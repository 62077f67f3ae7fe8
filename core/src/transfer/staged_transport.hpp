#pragma once

#include "transfer/team.hpp"
#include "transfer/transport.hpp"

namespace sparsp {

/// Sends through pinned host memory on the devices' copy lanes, in chunks, so that one rank
/// downloads while another still uploads. What several ranks need is uploaded once.
[[nodiscard]] std::unique_ptr<Transport> make_staged_transport(
    Team& team, std::size_t chunk_bytes = std::size_t{4} << 20U);

}  // namespace sparsp
