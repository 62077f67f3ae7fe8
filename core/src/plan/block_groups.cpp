#include "plan/block_groups.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace sparsp {
namespace {

constexpr int kFewestTiles = 128;

/// The greatest length that divides every run, or its largest divisor that leaves enough groups.
int common_run(int video_blocks, const std::function<bool(int)>& continues) {
  int length = video_blocks;
  for (int block = 1; block < video_blocks && length > 1; ++block) {
    if (block % length != 0 && !continues(block)) length = std::gcd(length, block);
  }
  int divisor = std::clamp(video_blocks / kFewestTiles, 1, length);
  while (length % divisor != 0) --divisor;
  return divisor;
}

}  // namespace

RankLimits BlockGroups::limits(const Topology& topology) const {
  RankLimits result(topology, blocks, text_groups());
  for (int& most : result.most_blocks) most /= group_blocks;
  return result;
}

BlockMask BlockGroups::to_groups(const BlockMask& mask) const {
  if (group_blocks == 1) return mask;
  BlockMask result(mask.heads(), count());
  for (int head = 0; head < mask.heads(); ++head) {
    for (int group = 0; group < count(); ++group) {
      for_each_bit(mask.row(head, group * group_blocks),
                   [&](int key) { result.keep(head, group, key / group_blocks); });
    }
  }
  return result;
}

std::vector<int> BlockGroups::to_groups(const std::vector<int>& of_block) const {
  std::vector<int> of_group;
  for (int block = 0; block < blocks; block += group_blocks) of_group.push_back(of_block[block]);
  return of_group;
}

std::vector<int> BlockGroups::to_blocks(const std::vector<int>& of_group) const {
  std::vector<int> of_block(blocks);
  for (int block = 0; block < blocks; ++block) of_block[block] = of_group[block / group_blocks];
  return of_block;
}

int blocks_per_group(const BlockMask& mask, int text_blocks) {
  return common_run(mask.blocks() - text_blocks, [&](int block) {
    for (int head = 0; head < mask.heads(); ++head) {
      if (!std::ranges::equal(mask.row(head, block), mask.row(head, block - 1))) return false;
    }
    return true;
  });
}

int blocks_per_group(const std::vector<int>& home, int text_blocks) {
  return common_run(count_of(home) - text_blocks,
                    [&](int block) { return home[block] == home[block - 1]; });
}

}  // namespace sparsp
