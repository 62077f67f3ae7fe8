#pragma once

#include <functional>
#include <optional>
#include <string>

#include "platform/environment.hpp"

namespace sparsp {

/// This process's place in a job of several, one rank each.
struct Launch {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  ///< Among the processes on this host.
  std::string host;    ///< Where rank 0 listens.
  int port = 0;
  bool spans_hosts = false;  ///< If the launcher says so.
};

using Environment = std::function<std::optional<std::string>(const char* name)>;

/// From the variables that torchrun, mpirun and srun set. Nothing unless they name several
/// processes. Throws InvalidArgument if they make no sense.
[[nodiscard]] std::optional<Launch> find_launch(const Environment& environment = read_variable);

}  // namespace sparsp
