#include "sparsity/pattern.hpp"

#include <fmt/format.h>

#include <cmath>

#include "sparsity/mask_tools.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

Pattern make_dense(PatternOptions& /*options*/, const VideoShape& shape, int block_size) {
  TokenOrder order = frame_major_order(shape.grid, block_size);
  return {order, [blocks = order.blocks()](int, int) { return dense_mask(blocks); }};
}

struct NamedPattern {
  std::string_view name;
  std::string_view alias;
  PatternMaker* make;
};

constexpr std::array kPatterns{
    NamedPattern{"guarded", "auto", make_guarded},
    NamedPattern{"dense", "dense", make_dense},
    NamedPattern{"window", "sta", make_sliding_tile},
    NamedPattern{"radial", "radial", make_radial},
    NamedPattern{"spatial-temporal", "svg", make_spatial_temporal},
    NamedPattern{"top-k", "topk", make_top_k},
    NamedPattern{"top-p", "topp", make_top_p},
    NamedPattern{"npy", "npy", make_from_file},
};

const NamedPattern& find_pattern(const std::string& name) {
  for (const NamedPattern& pattern : kPatterns) {
    if (name == pattern.name || name == pattern.alias) return pattern;
  }
  reject("unknown sparsity pattern \"{}\"; use one of {}", name, fmt::join(pattern_names(), ", "));
}

}  // namespace

std::vector<std::string_view> pattern_names() {
  std::vector<std::string_view> names{"auto"};
  std::ranges::transform(kPatterns, std::back_inserter(names), &NamedPattern::name);
  return names;
}

FixedMask dense_mask(int blocks) {
  return {"dense", [blocks] { return BlockMask::dense(blocks); }};
}

Pattern always(const TokenOrder& order, BlockMask mask, double dense_share_of_steps,
               int dense_layers) {
  const auto shared = std::make_shared<const BlockMask>(std::move(mask));
  Pattern pattern{order, {}, dense_share_of_steps, dense_layers};
  pattern.rule = [shared](int, int) { return FixedMask{"sparse", [shared] { return *shared; }}; };
  return pattern;
}

Pattern with_text(Pattern video, int text_blocks) {
  if (text_blocks == 0) return video;
  video.rule = [text_blocks, inner = video.rule](int step, int layer) {
    MaskRule rule = inner(step, layer);
    if (auto* fixed = std::get_if<FixedMask>(&rule))
      fixed->make = [text_blocks, make = fixed->make] { return with_text(make(), text_blocks); };
    if (auto* choice = std::get_if<HeadChoice>(&rule))
      choice->candidates =
          std::make_shared<const BlockMask>(with_text(*choice->candidates, text_blocks));
    return rule;
  };
  return video;
}

Pattern make_pattern(const std::string& text, const VideoShape& shape) {
  // Small videos have too few large blocks for a mask to skip any.
  constexpr int kFewestTokensForLargeBlocks = 8192;
  PatternOptions options(text);
  const NamedPattern& named = find_pattern(options.pattern());
  const int block_size =
      options.count("block", volume_of(shape.grid) < kFewestTokensForLargeBlocks ? 64 : 128);
  require(block_size == 64 || block_size == 128,
          "the sparsity option block is {}; it must be 64 or 128", block_size);

  Pattern pattern = named.make(options, shape, block_size);
  const int dense_steps = options.count(
      "dense-steps",
      static_cast<int>(std::floor(pattern.dense_share_of_steps * shape.steps + 1e-6)));
  const int dense_layers = options.count("dense-layers", pattern.dense_layers);
  options.require_all_read();
  pattern.text = text == "dense" ? text : options.resolved(named.name);
  pattern.rule = [=, sparse = pattern.rule, blocks = pattern.order.blocks()](int step, int layer) {
    return step < dense_steps || layer < dense_layers ? dense_mask(blocks) : sparse(step, layer);
  };
  return pattern;
}

}  // namespace sparsp
