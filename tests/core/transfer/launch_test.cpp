#include "transfer/launch.hpp"

#include <gmock/gmock.h>

#include <map>

#include "sparsp/errors.hpp"

namespace sparsp::testing {
namespace {

using Variables = std::map<std::string, std::string>;

std::string launch_of(const Variables& variables) {
  const auto launch = find_launch([&](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
  if (!launch) return "alone";
  return (::testing::Message() << launch->rank << "/" << launch->size << ", local "
                               << launch->local_rank << ", " << launch->host << ":" << launch->port)
      .GetString();
}

TEST(Launch, ReadsEachLaunchersOwnVariables) {
  EXPECT_EQ(launch_of({{"WORLD_SIZE", "8"},
                       {"RANK", "5"},
                       {"LOCAL_RANK", "1"},
                       {"MASTER_ADDR", "a"},
                       {"MASTER_PORT", "7000"}}),
            "5/8, local 1, a:7001");
  EXPECT_EQ(launch_of({{"OMPI_COMM_WORLD_SIZE", "2"},
                       {"OMPI_COMM_WORLD_RANK", "1"},
                       {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                       {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}}),
            "1/2, local 1, 127.0.0.1:29501");
  EXPECT_EQ(
      launch_of(
          {{"PMI_SIZE", "4"}, {"PMI_RANK", "2"}, {"MPI_LOCALRANKID", "0"}, {"MASTER_ADDR", "b"}}),
      "2/4, local 0, b:29501");
  EXPECT_EQ(launch_of({{"SLURM_STEP_NUM_TASKS", "6"},
                       {"SLURM_PROCID", "3"},
                       {"SLURM_LOCALID", "1"},
                       {"SLURM_STEP_TASKS_PER_NODE", "2(x3)"},
                       {"SLURM_STEP_NODELIST", "rack[2,4]-gpu[07-09],other"}}),
            "3/6, local 1, rack2-gpu07:29501");
}

TEST(Launch, LeavesABatchScriptAndASingleProcessAlone) {
  EXPECT_EQ(launch_of({{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}}), "alone");
  EXPECT_EQ(launch_of({{"WORLD_SIZE", "1"}, {"RANK", "0"}}), "alone");
  EXPECT_EQ(launch_of({}), "alone");
}

TEST(Launch, NamesTheVariableThatIsWrong) {
  const auto refuses = [](const Variables& variables, const char* words) {
    EXPECT_THAT([&] { launch_of(variables); },
                ::testing::ThrowsMessage<InvalidArgument>(::testing::HasSubstr(words)));
  };
  refuses({{"WORLD_SIZE", "2"}, {"RANK", "2"}}, "RANK is \"2\"");
  refuses({{"WORLD_SIZE", "many"}, {"RANK", "0"}}, "WORLD_SIZE is \"many\"");
  refuses({{"OMPI_COMM_WORLD_SIZE", "4"},
           {"OMPI_COMM_WORLD_RANK", "0"},
           {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}},
          "MASTER_ADDR");
}

}  // namespace
}  // namespace sparsp::testing
