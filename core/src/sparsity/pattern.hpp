#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "kernels/block_selection.hpp"
#include "sparsity/pattern_options.hpp"
#include "sparsity/token_order.hpp"
#include "sparsp/mask.hpp"

namespace sparsp {

/// A mask that is known before the run. Equal keys mean equal masks, which then share a plan.
struct FixedMask {
  std::string key;
  std::function<BlockMask()> make;
};

/// A mask made on the device from pooled queries and keys.
struct PooledSelection {
  kernels::Selection selection = kernels::Selection::top_k;
  double amount = 1;
};

/// What ComfyUI's sparse kernel is reported to cost a layer of a real model.
constexpr double kBalancedError = 0.05;

/// The blocks of most estimated mass, and summaries for the rest. kernels/guard.hpp has the rule.
struct GuardedSelection {
  double least_kept = 1;
  /// A head keeps more until its measured error is within this. Unset, it is only measured.
  std::optional<double> error;
  int condition_blocks = 0;  ///< The video's last, which stay exact as text does.
};

/// Each head takes the candidate that is measured to keep most of its attention mass.
struct HeadChoice {
  std::shared_ptr<const BlockMask> candidates;  ///< One "head" a candidate.
};

using MaskRule = std::variant<FixedMask, PooledSelection, GuardedSelection, HeadChoice>;

/// What a pattern is made for. It never holds the number of ranks.
struct VideoShape {
  Axes grid{};
  int heads = 1;
  int layers = 1;
  int steps = 1;
  int clean_frames = 0;  ///< The first of the grid, which a start image gives.
};

struct Pattern {
  TokenOrder order;
  std::function<MaskRule(int step, int layer)> rule;
  /// The defaults of the pattern's authors for what stays dense: early steps and first layers.
  double dense_share_of_steps = 0;
  int dense_layers = 0;
  std::string text;  ///< What makes the same pattern, whatever the defaults become.
};

[[nodiscard]] std::vector<std::string_view> pattern_names();
[[nodiscard]] FixedMask dense_mask(int blocks);

/// The same mask at every step and layer.
[[nodiscard]] Pattern always(const TokenOrder& order, BlockMask mask,
                             double dense_share_of_steps = 0, int dense_layers = 0);

/// Reads "PATTERN[:OPTIONS]". The result's rule has the dense steps and layers applied.
[[nodiscard]] Pattern make_pattern(const std::string& text, const VideoShape& shape);

/// The same pattern, with blocks of text behind those of its order.
[[nodiscard]] Pattern with_text(Pattern video, int text_blocks);

// One file each, in patterns/. `block_size` is the default or the user's; a pattern may override
// it.
using PatternMaker = Pattern(PatternOptions& options, const VideoShape& shape, int block_size);
PatternMaker make_guarded;
PatternMaker make_sliding_tile;
PatternMaker make_radial;
PatternMaker make_spatial_temporal;
PatternMaker make_top_k;
PatternMaker make_top_p;
PatternMaker make_from_file;

}  // namespace sparsp
