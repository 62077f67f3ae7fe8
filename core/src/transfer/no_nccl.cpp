#include "support/require.hpp"
#include "transfer/nccl_transport.hpp"

namespace sparsp {

bool has_nccl() { return false; }

std::unique_ptr<NcclWorld> open_nccl(Team& /*everyone*/, Cluster* /*cluster*/) {
  reject("this build has no NCCL; install it (libnccl-dev) and rebuild");
}

}  // namespace sparsp
