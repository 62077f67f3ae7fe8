#include "sparsity/pattern.hpp"

namespace sparsp {
namespace {

using kernels::Selection;

Pattern pooled(const VideoShape& shape, int block_size, PooledSelection rule) {
  return {compact_order(shape.grid, block_size), [rule](int, int) { return rule; }, 0.2, 1};
}

}  // namespace

Pattern make_top_k(PatternOptions& options, const VideoShape& shape, int block_size) {
  return pooled(shape, block_size, {Selection::top_k, options.share("keep", 0.25)});
}

Pattern make_top_p(PatternOptions& options, const VideoShape& shape, int block_size) {
  return pooled(shape, block_size, {Selection::top_p, options.share("p", 0.9)});
}

}  // namespace sparsp
