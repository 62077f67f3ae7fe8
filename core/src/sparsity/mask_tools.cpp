#include "sparsity/mask_tools.hpp"

#include "support/bits.hpp"

namespace sparsp {

BlockMask refine(const BlockMask& coarse, int factor, int blocks) {
  BlockMask fine(coarse.heads(), blocks);
  for (int head = 0; head < fine.heads(); ++head) {
    for (int query = 0; query < blocks; ++query) {
      for (int key = 0; key < blocks; ++key) {
        if (coarse.keeps(head, query / factor, key / factor)) fine.keep(head, query, key);
      }
    }
  }
  return fine;
}

BlockMask with_text(BlockMask video, int text_blocks) {
  if (text_blocks == 0) return video;
  BlockMask mask(video.heads(), video.blocks() + text_blocks);
  for (int head = 0; head < mask.heads(); ++head) {
    for (int query = 0; query < mask.blocks(); ++query) {
      const bool is_video = query < video.blocks();
      if (is_video) unite(mask.row(head, query), video.row(head, query));
      for (int key = is_video ? video.blocks() : 0; key < mask.blocks(); ++key)
        mask.keep(head, query, key);
    }
  }
  return mask;
}

}  // namespace sparsp
