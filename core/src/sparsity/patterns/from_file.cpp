// A user's own mask, the same at every step and layer.

#include "sparsity/mask_tools.hpp"
#include "sparsity/pattern.hpp"
#include "support/require.hpp"

namespace sparsp {

Pattern make_from_file(PatternOptions& options, const VideoShape& shape, int block_size) {
  const Axes tile = options.axes("tile", shape.grid);
  const auto path = options.text("file");
  if (!path) reject("the sparsity pattern npy needs file=PATH");
  const BlockMask mask = BlockMask::load(*path);
  require(mask.heads() == 1 || mask.heads() == shape.heads,
          "{} has {} heads, but the model has {}; give one mask for all, or one for each", *path,
          mask.heads(), shape.heads);

  // The number of the file's blocks says how large they are.
  const int tokens = volume_of(shape.grid);
  for (const int size : {block_size, 128, 64, 256, 384, 512}) {
    if (ceil_div(tokens, size) != mask.blocks()) continue;
    const TokenOrder order = tiled_order(shape.grid, tile, std::min(size, 128));
    return always(order, refine(mask, size / order.block_size, order.blocks()));
  }
  reject("{} has {} blocks, but this video's {} tokens make {} blocks of 128 or {} of 64", *path,
         mask.blocks(), tokens, ceil_div(tokens, 128), ceil_div(tokens, 64));
}

}  // namespace sparsp
