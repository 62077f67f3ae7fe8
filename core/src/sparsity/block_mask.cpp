#include "sparsp/mask.hpp"
#include "support/bits.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {

BlockMask::BlockMask(int heads, int blocks) : heads_(heads), blocks_(blocks) {
  constexpr int kMostHeads = 4096;
  constexpr int kMostBlocks = 16384;
  require(heads >= 1 && heads <= kMostHeads && blocks >= 1 && blocks <= kMostBlocks,
          "a mask needs 1 to {} heads and 1 to {} blocks, not {} and {}", kMostHeads, kMostBlocks,
          heads, blocks);
  row_words_ = ceil_div(blocks, 64);
  words_.resize(row_words_ * blocks * heads);
}

BlockMask BlockMask::dense(int blocks) {
  BlockMask mask(1, blocks);
  for (int key = 0; key < blocks; ++key) mask.keep(0, 0, key);
  for (int query = 1; query < blocks; ++query) unite(mask.row(0, query), mask.row(0, 0));
  return mask;
}

double BlockMask::density() const {
  double kept = 0;
  const std::size_t head_words = row_words_ * blocks_;
  for (int head = 0; head < heads_; ++head) {
    kept += count_bits(words().subspan(head * head_words, head_words));
  }
  return kept / heads_ / blocks_ / blocks_;
}

}  // namespace sparsp
