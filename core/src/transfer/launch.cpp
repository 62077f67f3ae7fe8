#include "transfer/launch.hpp"

#include <array>

#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

constexpr int kMostProcesses = 64;
constexpr int kUsualPort = 29500;

struct Launcher {
  const char* size;
  const char* rank;
  const char* local_rank;
  const char* local_size;
};

// Innermost first: torchrun and mpirun may themselves run under srun. SLURM_NTASKS would not do,
// since a batch script has it too.
constexpr std::array kLaunchers{
    Launcher{"WORLD_SIZE", "RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    Launcher{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
             "OMPI_COMM_WORLD_LOCAL_SIZE"},
    Launcher{"PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    Launcher{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
};

/// "gpu[07-09,12],other" gives "gpu07".
std::string first_host(std::string_view list) {
  std::string host;
  for (std::size_t i = 0; i < list.size() && list[i] != ','; ++i) {
    if (list[i] != '[') {
      host += list[i];
      continue;
    }
    host += list.substr(i + 1, list.find_first_of(",-]", i) - i - 1);
    i = std::min(list.find(']', i), list.size());
  }
  return host;
}

}  // namespace

std::optional<Launch> find_launch(const Environment& environment) {
  const auto number = [&](const char* name, int least, int most, int otherwise) {
    const std::optional<std::string> text = environment(name);
    if (!text) return otherwise;
    const int value = parse_number<int>(*text).value_or(least - 1);
    require(value >= least && value <= most, "{} is \"{}\"; it must be from {} to {}", name, *text,
            least, most);
    return value;
  };
  for (const Launcher& names : kLaunchers) {
    if (!environment(names.size) || !environment(names.rank)) continue;
    Launch launch{.size = number(names.size, 1, kMostProcesses, 1)};
    if (launch.size == 1) return std::nullopt;
    launch.rank = number(names.rank, 0, launch.size - 1, 0);
    launch.local_rank = number(names.local_rank, 0, launch.size - 1, launch.rank);
    // torchrun itself listens on MASTER_PORT.
    launch.port = number("MASTER_PORT", 1, 65534, kUsualPort) + 1;
    launch.host = environment("MASTER_ADDR").value_or("");
    const std::optional<std::string> local_size = environment(names.local_size);
    launch.spans_hosts = local_size && local_size != environment(names.size);
    if (launch.host.empty() && local_size && !launch.spans_hosts) launch.host = "127.0.0.1";
    if (launch.host.empty())
      launch.host = first_host(environment("SLURM_STEP_NODELIST").value_or(""));
    require(!launch.host.empty(), "set MASTER_ADDR to the host of rank 0, in all {} processes",
            launch.size);
    return launch;
  }
  return std::nullopt;
}

}  // namespace sparsp
