#include "weights/host_weights.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "platform/scratch_file.hpp"
#include "tests/support/files.hpp"

namespace sparsp::testing {
namespace {

TEST(HostWeights, CardsShareEachWeightAndOneOfThemFillsIt) {
  HostWeights host;
  const HostWeights::Claim first = host.claim("a", 100);
  const HostWeights::Claim second = host.claim("a", 100);
  EXPECT_TRUE(first.is_first);
  EXPECT_FALSE(second.is_first);
  EXPECT_EQ(first.data, second.data);
  EXPECT_NE(host.claim("b", 100).data, first.data);
}

TEST(HostWeights, RoomOnDiskLeavesNoFileBehindEvenWhileItIsUsed) {
  constexpr std::ptrdiff_t kBytes = 1 << 20;
  const TemporaryFolder temporary;
  const std::filesystem::path folder = temporary.path() / "new";
  const std::shared_ptr<std::byte> room = map_scratch_file(folder, kBytes);
  std::fill_n(room.get(), kBytes, std::byte{7});
  EXPECT_EQ(std::count(room.get(), room.get() + kBytes, std::byte{7}), kBytes);
  EXPECT_TRUE(is_empty(folder));
}

}  // namespace
}  // namespace sparsp::testing
