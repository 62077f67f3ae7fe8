#include <atomic>

#include "tests/support/backends.hpp"
#include "transfer/copy_transport.hpp"

namespace sparsp::testing {
namespace {

constexpr int kRanks = 4;

class CopyTransport : public OnEveryBackend {};

// Each round forwards what the round before delivered, so one early or late copy spoils the end.
TEST_P(CopyTransport, KeepsOrderThroughManyRoundsOfOverlappingCopies) {
  constexpr std::size_t kHalf = 4096;
  std::vector<std::vector<float>> expected;
  std::generate_n(std::back_inserter(expected), kRanks, [&] { return random(2 * kHalf); });
  const auto initial = expected;
  std::vector<std::vector<Exchange>> rounds(40, std::vector<Exchange>(2));
  for (std::size_t round = 0; round < rounds.size(); ++round) {
    const std::size_t read = round % 2 * kHalf;
    for (int to = 0; to < kRanks; ++to) {
      for (std::size_t done = 0; done < kHalf;) {
        const int from = (to + pick(1, kRanks - 1)) % kRanks;
        const std::size_t count = std::min<std::size_t>(pick(1, 900), kHalf - done);
        const std::size_t source = read + pick(0, static_cast<int>(kHalf - count));
        std::copy_n(&expected[from][source], count, &expected[to][kHalf - read + done]);
        rounds[round][pick(0, 1)].add({from, to, 4 * source, 4 * (kHalf - read + done), 4 * count});
        done += count;
      }
    }
  }

  const OpenDevices devices = open(kRanks);
  Team team(devices.pointers());
  // All staged, some pairs direct, and all direct. A pool holds less than an exchange.
  for (const std::vector<std::uint64_t>& direct :
       {std::vector<std::uint64_t>{}, {2, 5, 0, 1}, {14, 13, 11, 7}}) {
    const auto transport = make_copy_transport(team, {direct, 4096});
    std::vector<Tensor> memory(kRanks);
    std::vector<std::vector<float>> actual(kRanks);
    team.run([&](int rank) {
      memory[rank] = team.device(rank).upload(initial[rank], 1, DType::f32);
      const std::size_t allocations = team.device(rank).memory_use().allocations;
      for (const std::vector<Exchange>& exchanges : rounds) {
        transport->begin(rank, memory[rank].storage.data(), exchanges, Channel::tiles);
        for (const int exchange : {0, 1}) transport->send(rank, Channel::tiles, exchange);
        transport->receive(rank, Channel::tiles, 1);
        transport->end(rank);
      }
      actual[rank] = team.device(rank).download(memory[rank]);
      EXPECT_EQ(team.device(rank).memory_use().allocations, allocations);
    });
    EXPECT_EQ(actual, expected) << ::testing::PrintToString(direct);
  }
}

TEST_P(CopyTransport, AFailingRankReleasesTheOthersAndItsErrorComesOut) {
  const OpenDevices devices = open(kRanks);
  Team team(devices.pointers());
  const auto transport = make_copy_transport(team);
  std::vector<Exchange> exchanges(1);
  for (const int to : {0, 1, 3}) exchanges[0].add({2, to, 0, 0, 64});
  std::vector<Buffer> memory(kRanks);
  std::atomic<int> finished = 0;
  const auto work = [&](int rank) {
    memory[rank] = team.device(rank).allocate(64);
    transport->begin(rank, memory[rank].data(), exchanges, Channel::tiles);
    if (rank == 2) throw std::runtime_error("rank 2 broke");
    transport->send(rank, Channel::tiles, 0);
    transport->receive(rank, Channel::tiles, 0);
    ++finished;
  };
  EXPECT_THAT([&] { team.run(work); },
              ::testing::ThrowsMessage<std::runtime_error>("rank 2 broke"));
  EXPECT_EQ(finished, 0);
}

INSTANTIATE_TEST_SUITE_P(On, CopyTransport,
                         ::testing::Values(Backend{"cpu", DType::f32}, Backend{"cuda", DType::f32}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace sparsp::testing
