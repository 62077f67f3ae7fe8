#include <cmath>

#include "sparsity/pattern.hpp"
#include "support/require.hpp"

namespace sparsp {

Pattern make_guarded(PatternOptions& options, const VideoShape& shape, int block_size) {
  // An error while the layout forms moves whole objects.
  constexpr double kEarlyShareOfSteps = 0.35;
  constexpr double kLeastKeptEarly = 0.3;
  constexpr double kEarlyShareOfError = 0.4;
  require(!options.has("quality"),
          "auto has no quality any more; give the error that it may make, as in auto:error=0.02");
  const bool is_pinned = options.has("keep") && !options.has("error");
  GuardedSelection rule{options.share("keep", 0.1)};
  if (!is_pinned) rule.error = options.share("error", kBalancedError);
  const int usual_early = static_cast<int>(std::lround(kEarlyShareOfSteps * shape.steps));
  const int early_steps = options.count("early-steps", is_pinned ? 0 : std::max(1, usual_early));

  TokenOrder order = cubic_order(shape.grid, block_size, shape.clean_frames);
  const int clean_tokens = shape.clean_frames * shape.grid[1] * shape.grid[2];
  if (clean_tokens > 0)
    rule.condition_blocks = order.blocks() - (volume_of(shape.grid) - clean_tokens) / block_size;
  GuardedSelection early = rule;
  early.least_kept = std::max(rule.least_kept, kLeastKeptEarly);
  if (rule.error) early.error = kEarlyShareOfError * *rule.error;
  return {order, [=, blocks = order.blocks()](int step, int) -> MaskRule {
            if (rule.condition_blocks == blocks) return dense_mask(blocks);
            return step < early_steps ? early : rule;
          }};
}

}  // namespace sparsp
