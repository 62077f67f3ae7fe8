#include <climits>
#include <deque>

#include "attention/distributed_attention.hpp"
#include "device/cuda_device.hpp"
#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"
#include "runtime/runtime.hpp"
#include "sparsp/attention.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

Hardware with_precision_of(const AttentionShape& shape, Hardware hardware) {
  require(shape.element_bytes == 2 || shape.element_bytes == 4,
          "elements have {} bytes; attention takes 2 for bf16, or 4 for fp32", shape.element_bytes);
  hardware.precision = shape.element_bytes == 2 ? Precision::bf16 : Precision::fp32;
  return hardware;
}

/// With its blocks filled in, if it has a grid.
struct PatternedLayout : AttentionLayout {
  explicit PatternedLayout(const AttentionLayout& given) : AttentionLayout(given) {
    if (grid != Axes{}) {
      follow_video();
    } else if (!sparsity.empty()) {
      rule = make_pattern(sparsity, {.grid = {1, 1, 1}}).rule(INT_MAX, INT_MAX);
      require(std::holds_alternative<GuardedSelection>(*rule) ||
                  std::holds_alternative<PooledSelection>(*rule),
              "the sparsity {} needs a video's shape; use auto, top-k or top-p, or give a mask or "
              "a grid",
              PatternOptions(sparsity).pattern());
    }
  }

  void follow_video() {
    constexpr double kLargestGrid = 1 << 20;
    // Late in a long run, where nothing is dense for being early.
    constexpr int kLate = 1000;
    require(std::ranges::min(grid) >= 1 && 1.0 * grid[0] * grid[1] * grid[2] <= kLargestGrid,
            "a grid cannot be {}x{}x{}", grid[0], grid[1], grid[2]);
    require(shape.text_blocks == 0 && shape.heads >= 1, "a grid takes heads, and no text blocks");
    const Pattern pattern =
        make_pattern(sparsity.empty() ? "dense" : sparsity, {grid, shape.heads, kLate, kLate});
    rule = pattern.rule(kLate - 1, kLate - 1);
    tokens = pattern.order.tokens;
    shape.block_size = pattern.order.block_size;
    block_lengths = pattern.order.block_lengths();
  }

  std::optional<MaskRule> rule;
  std::vector<int> tokens;
};

AttentionSetup checked_setup(const PatternedLayout& layout, const Runtime& runtime) {
  const std::optional<MaskRule>& rule = layout.rule;
  const AttentionShape& shape = layout.shape;
  const Topology& topology = runtime.fabric->topology();
  const int blocks = count_of(layout.block_lengths);
  check_problem(BlockMask(1, blocks), shape, topology);
  for (const auto& [name, size] : {std::pair("head", shape.head_size), {"block", shape.block_size}})
    require(size == 64 || size == 128, "the {} size is {}; the attention kernels take 64 or 128",
            name, size);
  for (const int length : layout.block_lengths)
    require(length >= 1 && length <= shape.block_size,
            "a block has {} tokens; it must have from 1 to {}", length, shape.block_size);
  require(layout.home.empty() || count_of(layout.home) == blocks, "{} blocks cannot have {} homes",
          blocks, layout.home.size());
  for (const int rank : layout.home)
    require(rank >= 0 && rank < count_of(topology.ranks),
            "a block's home is rank {}, but there are {} ranks", rank, topology.ranks.size());
  require(layout.strategy != Strategy::gather,
          "the strategy gather needs a model, whose layers project K and V");
  require(!rule || shape.text_blocks < blocks, "a sparsity needs blocks that are not text");
  return {.shape = shape,
          .block_lengths = layout.block_lengths,
          .topology = topology,
          .strategy = layout.strategy,
          .home = layout.home.empty() ? contiguous_homes(blocks, topology) : layout.home,
          .may_search = false,
          .skipped = rule ? skipped_under(*rule) : Skipped::dropped,
          .predicts_masks = rule && !std::holds_alternative<FixedMask>(*rule)};
}

}  // namespace

struct ShardedAttention::State : Runtime {
  State(const Hardware& hardware, const AttentionLayout& given)
      : Runtime(with_precision_of(given.shape, hardware)),
        layout(given),
        team(fabric->devices()),
        transport(fabric->connect(team, SIZE_MAX)),
        attention(team, *transport, checked_setup(layout, *this)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    for (const auto& device : devices.ranks) {
      try {
        device->make_current();
        device->synchronize();
      } catch (const std::exception&) {
        device->drain();
      }
    }
  }

  /// Names the mask by its contents, so that its plan is found again.
  FixedMask rule_for(const BlockMask& mask) {
    constexpr std::size_t kMostKnown = 64;
    const AttentionSetup& setup = attention.setup();
    check_problem(mask, setup.shape, setup.topology);
    require(mask.blocks() == count_of(setup.home), "the mask has {} blocks, not {}", mask.blocks(),
            setup.home.size());
    auto known = std::ranges::find(masks, mask, &std::pair<BlockMask, std::uint64_t>::first);
    if (known == masks.end()) {
      if (masks.size() == kMostKnown) masks.pop_back();
      masks.emplace_front(mask, masks_seen++);
      known = masks.begin();
    }
    return {fmt::format("given {}", known->second), [&mask] { return mask; }};
  }

  [[nodiscard]] Matrix matrix_of(int rank, const void* data) const {
    const AttentionSetup& setup = attention.setup();
    // A matrix is a view, through which inputs are only read.
    return {const_cast<void*>(data), arithmetic.type,
            std::ranges::count(setup.home, rank) * setup.shape.block_size,
            std::int64_t{setup.shape.heads} * setup.shape.head_size};
  }

  void run(const MaskRule& rule, std::span<const RankTensors> tensors) {
    constexpr std::uintptr_t kAlignment = 16;
    const AttentionSetup& setup = attention.setup();
    require(tensors.size() == team.local_ranks().size(),
            "there are tensors for {} ranks, not for {}", tensors.size(),
            team.local_ranks().size());
    const auto tensors_of = [&](int rank) { return tensors[rank - team.local_ranks()[0]]; };
    for (const int rank : team.local_ranks()) {
      const RankTensors own = tensors_of(rank);
      for (const void* data :
           {own.queries, own.keys, own.values, static_cast<const void*>(own.output)}) {
        require((data != nullptr || std::ranges::count(setup.home, rank) == 0) &&
                    reinterpret_cast<std::uintptr_t>(data) % kAlignment == 0,
                "a tensor of rank {} is null, or not aligned to {} bytes", rank, kAlignment);
      }
    }
    team.queue([&](int rank) {
      const RankTensors own = tensors_of(rank);
      const auto matrix = std::bind_front(&State::matrix_of, this, rank);
      team.device(rank).follow_stream(own.stream);
      attention.attend(
          rank, rule,
          LayerWork().take({matrix(own.queries)}, {matrix(own.keys)}, matrix(own.values)),
          matrix(own.output));
      attention.finish_pass(rank);
      team.device(rank).lead_stream(own.stream);
    });
  }

  PatternedLayout layout;
  Team team;
  std::unique_ptr<Transport> transport;
  DistributedAttention attention;
  std::deque<std::pair<BlockMask, std::uint64_t>> masks;
  std::uint64_t masks_seen = 0;
};

ShardedAttention::ShardedAttention(const Hardware& hardware, const AttentionLayout& layout) {
  const KeepCurrentCard keeper;
  state_ = std::make_unique<State>(hardware, layout);
}
ShardedAttention::ShardedAttention(ShardedAttention&&) noexcept = default;
ShardedAttention& ShardedAttention::operator=(ShardedAttention&& other) noexcept {
  const ShardedAttention old(std::move(*this));
  state_ = std::move(other.state_);
  return *this;
}
ShardedAttention::~ShardedAttention() { close_on_own_card(state_); }

const std::vector<int>& ShardedAttention::home() const { return state_->attention.setup().home; }

std::vector<int> ShardedAttention::cards() const {
  std::vector<int> cards;
  cards.reserve(state_->devices.ranks.size());
  for (const auto& device : state_->devices.ranks) cards.push_back(device->info().cuda_index);
  return cards;
}

const std::vector<int>& ShardedAttention::tokens() const { return state_->layout.tokens; }
int ShardedAttention::block_size() const { return state_->layout.shape.block_size; }

void ShardedAttention::plan(const BlockMask& mask) {
  state_->attention.plan(state_->rule_for(mask), true);
}

void ShardedAttention::run(const BlockMask& mask, std::span<const RankTensors> tensors) {
  state_->run(state_->rule_for(mask), tensors);
}

void ShardedAttention::run(std::span<const RankTensors> tensors) {
  const std::optional<MaskRule>& rule = state_->layout.rule;
  if (!rule) reject("attention needs a mask, since it has no sparsity");
  state_->run(*rule, tensors);
}

}  // namespace sparsp
