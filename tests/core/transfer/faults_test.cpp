#include <atomic>
#include <cstring>
#include <thread>
#include <utility>

#include "device/cpu_device.hpp"
#include "tests/core/attention/attention_problem.hpp"
#include "transfer/fabric.hpp"
#include "transfer/links.hpp"

// The CPU's executor and transport over links that are slow, uneven or broken.

namespace sparsp::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::chrono_literals;

/// Holds up each copy for a while, which also changes the order between lanes and ranks.
CpuMover uneven_link(unsigned seed) {
  return [seed](int rank, Lane lane, const Move& move) {
    thread_local std::minstd_rand rng(1 + 64 * seed + 4 * rank + static_cast<unsigned>(lane));
    if (rng() % 4 == 0)
      std::this_thread::sleep_for(rng() % (std::cmp_equal(rank, seed % 3) ? 4000 : 300) * 1us);
    std::memcpy(move.to, move.from, move.bytes);
  };
}

class Faults : public AttentionTest {
 protected:
  static constexpr int kRanks = 3;

  /// Runs layers with a fixed and a data-dependent mask, and returns the output of the last.
  std::vector<float> run_layers(const CpuMover& mover, Strategy strategy, const CopyOptions& routes,
                                const std::function<void(int rank, int layer)>& before_layer = {},
                                double timeout = 600) {
    OpenDevices devices{open_cpu(kRanks, mover), nullptr};
    for (const auto& device : devices.ranks) device->timeout().seconds = timeout;
    SpreadProblem spread(std::move(devices), problem_, home_, routes);
    DistributedAttention attention(
        spread.team(), spread.transport(),
        {problem_.shape, problem_.lengths, slow_links(kRanks), strategy, home_, true,
         std::holds_alternative<GuardedSelection>(from_data_) ? Skipped::summarised
                                                              : Skipped::dropped});
    const MaskRule fixed = FixedMask{"", [this] { return mask_; }};
    return spread.run([&](int rank, const LayerWork& work, const Matrix& output) {
      for (int layer = 0; layer <= last_layer_; ++layer) {
        if (before_layer) before_layer(rank, layer);
        attention.attend(rank, layer == 1 ? from_data_ : fixed, work, output);
      }
      attention.finish_pass(rank);
    });
  }

  AttentionProblem problem_ = random_problem(2, 64, 64, {64, 30, 64, 64, 9, 64});
  std::vector<int> home_{0, 0, 1, 1, 2, 2};
  BlockMask mask_ = random_mask(2, 6, 0.6, 5);
  MaskRule from_data_ = PooledSelection{kernels::Selection::top_p, 0.5};
  int last_layer_ = 2;
};

TEST_P(Faults, DelaysAndReorderingChangeNoBit) {
  const std::vector<double> expected = problem_.attend(mask_);
  for (const Strategy strategy :
       {Strategy::automatic, Strategy::sparsp, Strategy::ulysses, Strategy::ring}) {
    const std::vector<float> undisturbed = run_layers({}, strategy, {});
    EXPECT_LT(error_of(undisturbed, expected), tolerance());
    for (unsigned seed = 0; seed < 3; ++seed) {
      const std::array<std::vector<std::uint64_t>, 3> direct{{{}, {2, 0, 1}, {6, 5, 3}}};
      EXPECT_EQ(run_layers(uneven_link(seed), strategy, {direct[seed], 40'000}), undisturbed)
          << "seed " << seed;
    }
  }
}

TEST_P(Faults, DelaysAndReorderingChangeNoBitOfTheGuardsLayer) {
  from_data_ = GuardedSelection{0.3, 0.5};
  last_layer_ = 1;
  for (const Strategy strategy : {Strategy::sparsp, Strategy::ulysses}) {
    EXPECT_EQ(run_layers(uneven_link(1), strategy, {{2, 0, 1}, 40'000}),
              run_layers({}, strategy, {}));
  }
}

TEST_P(Faults, ARankThatFailsInAnyLayerFreesTheOthers) {
  for (unsigned seed = 0; seed < 9; ++seed) {
    const auto fail = [seed](int rank, int layer) {
      if (rank + kRanks * layer == int(seed)) throw std::runtime_error("it broke");
    };
    EXPECT_THAT(
        [&] { run_layers(uneven_link(seed), Strategy::automatic, {{2, 0, 1}, 40'000}, fail); },
        ThrowsMessage<std::runtime_error>("it broke"));
  }
}

TEST_P(Faults, ARankThatNeverComesIsNamed) {
  const auto dawdle = [](int rank, int layer) {
    if (rank == 1 && layer == 0) std::this_thread::sleep_for(1500ms);
  };
  EXPECT_THAT([&] { run_layers({}, Strategy::automatic, {}, dawdle, 0.3); },
              ThrowsMessage<Stalled>(HasSubstr("for rank 1")));
}

TEST_P(Faults, AStuckCopyEndsTheRunAndNamesItsPair) {
  std::atomic<bool> has_stuck = false;
  const auto stick = [&](int rank, Lane lane, const Move& move) {
    if (rank == 2 && lane == Lane::incoming && !has_stuck.exchange(true))
      std::this_thread::sleep_for(2500ms);
    std::memcpy(move.to, move.from, move.bytes);
  };
  EXPECT_THAT([&] { run_layers(stick, Strategy::ring, {}, {}, 0.5); },
              ThrowsMessage<Stalled>(
                  AllOf(HasSubstr("from rank 1 to rank 2"), HasSubstr("ACS"), HasSubstr("IOMMU"))));
}

/// Calls `direct` for each copy that reads another rank's memory, and makes staging slow.
CpuMover on_direct_copies(const std::function<void(int rank, const Move&)>& direct) {
  // Staged copies come in chunks of at most 4 MiB, and direct ones whole.
  return [direct](int rank, Lane lane, const Move& move) {
    if (lane == Lane::incoming && move.bytes > (4U << 20U)) {
      direct(rank, move);
      return;
    }
    if (lane == Lane::outgoing) std::this_thread::sleep_for(20ms);
    std::memcpy(move.to, move.from, move.bytes);
  };
}

TEST_P(Faults, PeerAccessThatDeliversZerosIsNotUsed) {
  const OpenDevices devices{open_cpu(2, on_direct_copies([](int rank, const Move& move) {
                                       rank == 1 ? std::memset(move.to, 0, move.bytes)
                                                 : std::memcpy(move.to, move.from, move.bytes);
                                     })),
                            nullptr};
  const PairLink broken = measure_pair(*devices.ranks[0], *devices.ranks[1]);
  EXPECT_EQ(broken.peer, PeerAccess::corrupt);
  EXPECT_FALSE(broken.prefers_peer());
  EXPECT_EQ(measure_pair(*devices.ranks[1], *devices.ranks[0]).peer, PeerAccess::works);
  EXPECT_NE(Fabric(devices.pointers(), TransportKind::peer).routes(), "peer");
}

TEST_P(Faults, PeerAccessThatHangsIsReportedWithTheWayOut) {
  const OpenDevices devices{
      open_cpu(2, on_direct_copies([](int, const Move&) { std::this_thread::sleep_for(3s); })),
      nullptr};
  devices.ranks[1]->timeout().seconds = 2;
  EXPECT_THAT([&] { std::ignore = measure_pair(*devices.ranks[0], *devices.ranks[1]); },
              ThrowsMessage<Stalled>(HasSubstr("--transport staged")));
}

INSTANTIATE_TEST_SUITE_P(On, Faults, ::testing::Values(Backend{"cpu", DType::f32}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace sparsp::testing
