#include "sparsp/attention.hpp"

#include "c_api/named_options.hpp"
#include "support/c_guard.hpp"
#include "support/numbers.hpp"

struct sparsp_mask : sparsp::BlockMask {
  using BlockMask::BlockMask;
};

struct sparsp_attention {
  sparsp::ShardedAttention attention;
  std::vector<int> cards = attention.cards();
};

namespace sparsp {
namespace {

AttentionLayout take_layout(NamedOptions& options, int usual_heads) {
  AttentionLayout layout{{usual_heads}};
  options.take_number("heads", layout.shape.heads);
  options.take_number("head-size", layout.shape.head_size);
  options.take_number("block-size", layout.shape.block_size);
  options.take_number("text-blocks", layout.shape.text_blocks);
  RunSettings settings{.hardware = {.precision = Precision::bf16}};
  options.take({"precision", "strategy"}, settings);
  layout.strategy = settings.request.strategy;
  const Precision precision = settings.hardware.precision;
  require(precision != Precision::automatic, "attention's precision must be bf16, fp32 or int8");
  layout.shape.element_bytes = precision == Precision::fp32 ? 4 : 2;
  if (precision == Precision::int8) layout.shape.format = TileFormat::int8;
  return layout;
}

}  // namespace
}  // namespace sparsp

sparsp_status sparsp_mask_open(int heads, int blocks, const uint8_t* kept, sparsp_mask** mask) {
  return sparsp::open_guarded(mask, [&] {
    const uint8_t* next = sparsp::non_null(kept, "the mask's array");
    auto made = std::make_unique<sparsp_mask>(heads, blocks);
    for (int row = 0; row < heads * blocks; ++row) {
      for (int key = 0; key < blocks; ++key) {
        if (*next++ != 0) made->keep(row / blocks, row % blocks, key);
      }
    }
    return made;
  });
}

void sparsp_mask_close(sparsp_mask* mask) { delete mask; }

sparsp_status sparsp_plan(const sparsp_mask* mask, const char* const* options, int32_t* home,
                          uint64_t* bytes_moved, double* predicted_seconds) {
  using namespace sparsp;
  return guarded([&] {
    NamedOptions named(options);
    const AttentionLayout layout = take_layout(named, non_null(mask, "the mask")->heads());
    std::uint8_t ranks = 1;
    named.take_number("ranks", ranks);
    named.require_all_taken();
    const Topology topology{std::vector<RankSpeed>(ranks), {}};
    const Plan plan = make_plan(*mask, layout.shape, topology, layout.strategy);
    const PlanCost cost = evaluate_plan(plan, *mask, layout.shape, topology);
    std::ranges::copy(plan.home, non_null(home, "the array of homes"));
    if (bytes_moved != nullptr) *bytes_moved = total_of(cost.bytes);
    if (predicted_seconds != nullptr) *predicted_seconds = cost.predicted_seconds;
  });
}

sparsp_status sparsp_attention_open(int blocks, const int32_t* block_lengths, const int32_t* home,
                                    const char* const* options, sparsp_attention** attention) {
  using namespace sparsp;
  return open_guarded(attention, [&] {
    NamedOptions named(options);
    AttentionLayout layout = take_layout(named, 1);
    RunSettings settings;
    named.take({"device", "ranks", "transport", "timeout", "sparsity"}, settings);
    layout.sparsity = settings.request.sparsity;
    named.require_all_taken();
    require(blocks > 0, "there must be a block at least, not {}", blocks);
    std::copy_n(non_null(block_lengths, "the array of block lengths"), blocks,
                std::back_inserter(layout.block_lengths));
    std::copy_n(non_null(home, "the array of homes"), blocks, std::back_inserter(layout.home));
    return std::make_unique<sparsp_attention>(sparsp_attention{{settings.hardware, layout}});
  });
}

void sparsp_attention_close(sparsp_attention* attention) { delete attention; }

int sparsp_attention_card(const sparsp_attention* attention, int rank) {
  return attention != nullptr && rank >= 0 && rank < sparsp::count_of(attention->cards)
             ? attention->cards[rank]
             : -1;
}

sparsp_status sparsp_attention_plan(sparsp_attention* attention, const sparsp_mask* mask) {
  using namespace sparsp;
  return guarded(
      [&] { non_null(attention, "the attention")->attention.plan(*non_null(mask, "the mask")); });
}

sparsp_status sparsp_attention_run(sparsp_attention* attention, const sparsp_mask* mask,
                                   const sparsp_tensors* tensors, int ranks) {
  using namespace sparsp;
  return guarded([&] {
    std::vector<RankTensors> all;
    for (const sparsp_tensors& own :
         std::span(non_null(tensors, "the array of tensors"), std::max(ranks, 0)))
      all.push_back({own.queries, own.keys, own.values, own.output, own.stream});
    ShardedAttention& opened = non_null(attention, "the attention")->attention;
    mask != nullptr ? opened.run(*mask, all) : opened.run(all);
  });
}
