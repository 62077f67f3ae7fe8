#include "sparsity/pattern.hpp"

namespace sparsp {
namespace {

using kernels::Selection;

Pattern pooled(const VideoShape& shape, int block_size, PooledSelection rule) {
  return {compact_order(shape.grid, block_size), [rule](int, int) { return rule; }, 0.2, 1};
}

}  // namespace

Pattern make_calibrated(PatternOptions& options, const VideoShape& shape, int block_size) {
  Pattern pattern =
      pooled(shape, block_size, {Selection::by_level, options.share("quality", 0.99)});
  pattern.dense_share_of_steps = 0.25;  // an error while the layout forms moves whole objects
  return pattern;
}

Pattern make_top_k(PatternOptions& options, const VideoShape& shape, int block_size) {
  return pooled(shape, block_size, {Selection::top_k, options.share("keep", 0.25)});
}

Pattern make_top_p(PatternOptions& options, const VideoShape& shape, int block_size) {
  return pooled(shape, block_size, {Selection::top_p, options.share("p", 0.9)});
}

}  // namespace sparsp
