#include "pass/weight_stream.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "device/cpu_device.hpp"

namespace sparsp::testing {
namespace {

TEST(WeightStream, EveryRankSeesTwoLayersWholeOverSlowLinks) {
  constexpr int kLayers = 3;
  const std::array<std::string, kLayers> files{std::string(900, 'a'), std::string(300, 'b'),
                                               std::string(600, 'c')};
  std::vector<StreamedLayer> layers;
  layers.reserve(kLayers);
  for (const std::string& file : files) layers.push_back({{{{"Q8_0", {}, file}}}, file.size()});
  const Devices devices = open_cpu(3, [](int rank, Lane, const Move& move) {
    thread_local std::minstd_rand engine(rank + 1);
    std::this_thread::sleep_for(std::chrono::microseconds(engine() % 500));
    std::memcpy(move.to, move.from, move.bytes);
  });
  Team team({devices[0].get(), devices[1].get(), devices[2].get()});
  WeightStream stream(team, team.local_ranks(), layers);
  stream.start();
  const auto expect_whole = [&](int rank, int layer) {
    const auto& arrived = stream.arrived(rank);
    const auto* found = std::ranges::find(arrived, layer, &ArrivedLayer::layer);
    ASSERT_NE(found, arrived.end());
    EXPECT_EQ(std::string_view(reinterpret_cast<char*>(found->data), files[layer].size()),
              files[layer]);
  };
  team.run([&](int rank) {
    for (int turn = 0; turn < 100; ++turn) {
      stream.begin_layer(rank);
      if (turn > 0) expect_whole(rank, (turn - 1) % kLayers);
      stream.fetch_next(rank);
      expect_whole(rank, turn % kLayers);
    }
  });
}

}  // namespace
}  // namespace sparsp::testing
