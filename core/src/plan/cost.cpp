#include "plan/cost.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "kernels/int8_tiles.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

/// Bytes between ranks, and the time that they take on their own.
class Traffic {
 public:
  explicit Traffic(int ranks) : bytes_(ranks, ranks), uploaded_(ranks) {}

  /// What goes to several ranks leaves its own only once.
  void add(int from, RankSet to, double bytes) {
    to &= ~bit(from);
    if (to != 0) uploaded_[from] += bytes;
    for_each_bit(to, [&](int rank) { bytes_[from][rank] += bytes; });
  }

  void add(const Traffic& other) {
    for (int from = 0; from < count_of(uploaded_); ++from) {
      uploaded_[from] += other.uploaded_[from];
      for (int to = 0; to < count_of(uploaded_); ++to) bytes_[from][to] += other.bytes_[from][to];
    }
  }

  [[nodiscard]] double seconds(const Topology& topology) const {
    struct Link {
      double rate = 0, received = 0, sent = 0;
    };
    std::map<int, Link> links;
    for (int to = 0; to < count_of(uploaded_); ++to) {
      const RankSpeed& rank = topology.ranks[to];
      Link& link = links[rank.shared_link >= 0 ? rank.shared_link : -1 - to];
      link.rate += rank.link_bytes_per_second;
      link.sent += uploaded_[to];
      for (int from = 0; from < count_of(uploaded_); ++from) {
        const auto& pairs = topology.pair_bytes_per_second;
        if (from == to) continue;
        link.received +=
            bytes_[from][to] *
            (pairs.empty() ? 1 : std::max(1.0, rank.link_bytes_per_second / pairs[from][to]));
      }
    }
    double slowest = 0;
    for (const auto& [name, link] : links)
      slowest = std::max(slowest, std::max(link.received, link.sent) / link.rate);
    return slowest;
  }

  void report(PlanCost& cost) const {
    const int ranks = count_of(uploaded_);
    cost.bytes.assign(ranks, std::vector<std::uint64_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      std::uint64_t sent = 0;
      std::uint64_t received = 0;
      for (int other = 0; other < ranks; ++other) {
        sent += cost.bytes[rank][other] = static_cast<std::uint64_t>(bytes_[rank][other]);
        received += static_cast<std::uint64_t>(bytes_[other][rank]);
      }
      cost.busiest_link_bytes = std::max({cost.busiest_link_bytes, sent, received});
    }
  }

 private:
  Table<double> bytes_;
  std::vector<double> uploaded_;
};

struct Crossings {
  std::int64_t tiles = 0;
  std::int64_t partial_results = 0;  ///< Each is a further tile, with its log-sum-exps.
};

double partial_result_bytes(const AttentionShape& shape) {
  return partial_tile_bytes(shape) + 1.0 * shape.block_size * sizeof(float);
}

std::size_t input_values(const AttentionShape& shape) {
  return shape.input_width > 0 ? shape.input_width : shape.heads * shape.head_size;
}

double input_block_bytes(const AttentionShape& shape) {
  const std::size_t scale_bytes = shape.format == TileFormat::int8 ? sizeof(float) : 0;
  return static_cast<double>(shape.block_size * (input_row_bytes(shape) + scale_bytes));
}

Crossings count_crossings(const Plan& plan, const Routing& routing) {
  Crossings crossings;
  for (int head = 0; head < count_of(plan.site); ++head) {
    for (int block = 0; block < count_of(plan.home); ++block) {
      const RankSet others = ~bit(plan.home[block]);
      const std::int64_t sites = std::popcount(routing.query_ranks[head][block] & others);
      crossings.tiles +=
          std::int64_t{2} * std::popcount(routing.key_ranks[head][block] & others) + sites;
      (routing.is_split[block] ? crossings.partial_results : crossings.tiles) += sites;
    }
  }
  return crossings;
}

void check_plan(const Plan& plan, const BlockMask& mask, int heads, int ranks) {
  const auto fits = [](const std::vector<int>& values, int end) {
    return std::ranges::all_of(values, [&](int value) { return value >= 0 && value < end; });
  };
  const auto places_blocks = [&](const std::vector<int>& places) {
    return count_of(places) == mask.blocks() && fits(places, ranks);
  };
  require(plan.ranks == ranks && places_blocks(plan.home) && count_of(plan.site) == heads &&
              std::ranges::all_of(plan.site, places_blocks) && fits(plan.split_rows, mask.blocks()),
          "the plan is not one for {} blocks, {} heads and {} ranks", mask.blocks(), heads, ranks);
}

/// At hop s a rank computes on the keys from s places back, while the next ones arrive.
void evaluate_ring(const Plan& plan, const BlockMask& mask, const AttentionShape& shape,
                   const Topology& topology, double share, DetailedCost& cost) {
  // Each hop but the first reads a partial result, which the one before wrote.
  constexpr double kCostOfResuming = 1.04;
  const int ranks = plan.ranks;
  const Table<std::uint64_t> held = blocks_by_rank(plan.home, ranks);
  Table<double> work(ranks, ranks);
  for (int head = 0; head < shape.heads; ++head) {
    for (int query = 0; query < mask.blocks(); ++query) {
      for (int origin = 0; origin < ranks; ++origin) {
        work[plan.home[query]][origin] += count_common(mask.row(head, query), held[origin]);
      }
    }
  }
  Traffic total(ranks);
  for (int hop = 0; hop < ranks; ++hop) {
    Traffic traffic(ranks);
    double computing = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      const int origin = (rank - hop + ranks) % ranks;
      computing = std::max(computing, share * work[rank][origin] * flops_per_entry(shape) /
                                          attention_flops_of(topology.ranks[rank], shape));
      const double tiles = hop + 1 < ranks ? 2.0 * shape.heads * count_bits(held[origin]) : 0;
      traffic.add(rank, bit((rank + 1) % ranks), tiles * tile_bytes(shape));
    }
    cost.predicted_seconds +=
        std::max(computing * (ranks > 1 ? kCostOfResuming : 1), traffic.seconds(topology));
    total.add(traffic);
  }
  total.report(cost);
  cost.wire_seconds = total.seconds(topology);
}

void evaluate_gather(const Plan& plan, const AttentionShape& shape, const Topology& topology,
                     DetailedCost& cost) {
  Traffic traffic(plan.ranks);
  const RankSet homes = ranks_among(plan.home);
  for (const int home : plan.home) {
    traffic.add(home, homes, input_block_bytes(shape));
    for_each_bit(homes & ~bit(home), [&](int rank) {
      cost.rank_seconds[rank] +=
          projection_flops_per_block(shape) / flops_of(topology.ranks[rank], shape);
    });
  }
  traffic.report(cost);
  cost.volume = static_cast<double>(total_of(cost.bytes)) / tile_bytes(shape);
  cost.compute_seconds = std::ranges::max(cost.rank_seconds);
  cost.wire_seconds = traffic.seconds(topology);
  cost.predicted_seconds = std::max(cost.compute_seconds, cost.wire_seconds);
}

void evaluate_routed(const Plan& plan, const Routing& routing, const AttentionShape& shape,
                     const Topology& topology, DetailedCost& cost) {
  const double computing = cost.compute_seconds;
  const double tile = tile_bytes(shape);
  Traffic inputs(plan.ranks);
  Traffic outputs(plan.ranks);
  for (int head = 0; head < shape.heads; ++head) {
    for (int block = 0; block < count_of(plan.home); ++block) {
      const int home = plan.home[block];
      const RankSet key_ranks = routing.key_ranks[head][block] & ~bit(home);
      const RankSet query_ranks = routing.query_ranks[head][block] & ~bit(home);
      inputs.add(home, key_ranks, 2 * tile);
      inputs.add(home, query_ranks, tile);
      for_each_bit(query_ranks, [&](int site) {
        outputs.add(site, bit(home), routing.is_split[block] ? partial_result_bytes(shape) : tile);
      });
    }
  }
  const double apart = inputs.seconds(topology) + outputs.seconds(topology);
  inputs.add(outputs);
  inputs.report(cost);
  const double wire = cost.wire_seconds = inputs.seconds(topology);
  if (plan.strategy == Strategy::ulysses) {
    cost.predicted_seconds = computing + apart;
    return;
  }
  // A pipeline runs at the pace of its slower half, and exposes one chunk of the faster half.
  // Chunks within a head hide less, since they all need its keys.
  int chunks = chunk_count(plan, routing, shape, topology);
  for (int rank = 0; rank < plan.ranks; ++rank) {
    int heads = 0;
    for (int head = 0; head < shape.heads; ++head) heads += routing.work[head][rank] > 0 ? 1 : 0;
    if (heads > 0) chunks = std::min(chunks, 3 * heads);
  }
  cost.predicted_seconds = std::max(computing, wire) + std::min(computing, wire) / chunks;
}

}  // namespace

void check_problem(const BlockMask& mask, const AttentionShape& shape, const Topology& topology) {
  const int ranks = count_of(topology.ranks);
  require(ranks >= 1 && ranks <= 64, "cannot plan for {} ranks; use 1 to 64", ranks);
  require(shape.heads >= 1 && shape.heads <= 4096, "cannot plan for {} heads", shape.heads);
  require(mask.heads() == 1 || mask.heads() == shape.heads, "the mask has {} heads, not {}",
          mask.heads(), shape.heads);
  require(shape.text_blocks >= 0 && shape.text_blocks < mask.blocks(),
          "{} of the mask's {} blocks cannot be text", shape.text_blocks, mask.blocks());
  constexpr int kLongestSide = 1 << 15;
  require(std::min({shape.head_size, shape.block_size, shape.element_bytes}) > 0 &&
              std::max(shape.head_size, shape.block_size) <= kLongestSide,
          "the sizes of heads, blocks and elements must be positive, and at most {}", kLongestSide);
  const auto is_rate = [](double rate) { return rate > 0 && std::isfinite(rate); };
  const auto& pairs = topology.pair_bytes_per_second;
  require(pairs.empty() || count_of(pairs) == ranks, "the pair rates need {} rows", ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    require(is_rate(flops_of(topology.ranks[rank], shape)) &&
                is_rate(topology.ranks[rank].link_bytes_per_second),
            "the speed and the link rate of rank {} must be positive", rank);
    for (int to = 0; to < ranks && !pairs.empty(); ++to) {
      require(count_of(pairs[rank]) == ranks && (to == rank || is_rate(pairs[rank][to])),
              "row {} of the pair rates needs {} positive values", rank, ranks);
    }
  }
}

std::uint64_t total_of(const ByteMatrix& bytes) {
  std::uint64_t total = 0;
  for (const auto& sent : bytes) total = std::accumulate(sent.begin(), sent.end(), total);
  return total;
}

Topology topology_among(const Topology& all, const std::vector<int>& ranks) {
  Topology some{.shares_processor = all.shares_processor};
  for (const int from : ranks) {
    some.ranks.push_back(all.ranks[from]);
    if (all.pair_bytes_per_second.empty()) continue;
    auto& row = some.pair_bytes_per_second.emplace_back();
    for (const int to : ranks) row.push_back(all.pair_bytes_per_second[from][to]);
  }
  return some;
}

std::vector<double> speed_shares(const Topology& topology) {
  std::vector<double> shares;
  std::ranges::transform(topology.ranks, std::back_inserter(shares), &RankSpeed::flops);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

double total_link_rate(const Topology& topology) {
  double rate = 0;
  for (const RankSpeed& rank : topology.ranks) rate += rank.link_bytes_per_second;
  return rate;
}

std::uint64_t total_bytes(const Plan& plan, const Routing& routing, const AttentionShape& shape) {
  if (plan.strategy == Strategy::gather)
    return plan.home.size() * (std::popcount(ranks_among(plan.home)) - 1) *
           static_cast<std::uint64_t>(input_block_bytes(shape));
  const Crossings crossings = count_crossings(plan, routing);
  return crossings.tiles * static_cast<std::uint64_t>(tile_bytes(shape)) +
         crossings.partial_results * static_cast<std::uint64_t>(partial_result_bytes(shape));
}

int chunk_count(const Plan& plan, const Routing& routing, const AttentionShape& shape,
                const Topology& topology) {
  if (plan.ranks == 1 || plan.strategy == Strategy::ulysses) return 1;
  constexpr double kBalancedBytes = 350e3;  // what a link moves while a chunk's copies start
  double bytes_a_flop = 0;
  for (const RankSpeed& rank : topology.ranks)
    bytes_a_flop += rank.link_bytes_per_second / attention_flops_of(rank, shape) / plan.ranks;
  const auto entries =
      std::accumulate(routing.work.values().begin(), routing.work.values().end(), 0.0);
  const double overlapped_bytes = std::min(static_cast<double>(total_bytes(plan, routing, shape)),
                                           entries * flops_per_entry(shape) * bytes_a_flop);
  const double per_pair = overlapped_bytes / (plan.ranks * (plan.ranks - 1));
  return std::clamp(static_cast<int>(std::lround(std::sqrt(per_pair / kBalancedBytes))), 3, 16);
}

// More of them start the link sooner, but make the linear layers' products smaller.
int gather_pieces(const Plan& plan, bool link_has_time) {
  const double pieces =
      (link_has_time ? 0.28 : 0.4) * std::sqrt(1.0 * count_of(plan.home) / plan.ranks);
  return std::clamp(static_cast<int>(std::ceil(pieces)), 1, 8);
}

std::vector<int> row_work_of(const BlockMask& mask, int head, int text_blocks) {
  std::vector<int> work(mask.blocks());
  for (int query = 0; query < mask.blocks(); ++query) {
    if (query < mask.blocks() - text_blocks) {
      work[query] = count_bits(mask.row(head, query));
    } else {
      for_each_bit(mask.row(head, query), [&](int key) { ++work[key]; });
    }
  }
  return work;
}

double tile_bytes(const AttentionShape& shape) {
  if (shape.format == TileFormat::exact) return partial_tile_bytes(shape);
  return kernels::Int8TileFormat{shape.block_size, shape.head_size}.tile_bytes();
}

double partial_tile_bytes(const AttentionShape& shape) {
  return 1.0 * shape.block_size * shape.head_size * shape.element_bytes;
}

double flops_of(const RankSpeed& rank, const AttentionShape& shape) {
  return shape.format == TileFormat::int8 ? rank.flops * rank.int8_speedup : rank.flops;
}

// The softmax does not speed up with the products.
double attention_flops_of(const RankSpeed& rank, const AttentionShape& shape) {
  constexpr double kShareOfInt8Rate = 0.68;
  return (shape.format == TileFormat::int8 ? kShareOfInt8Rate : 1) * flops_of(rank, shape);
}

std::size_t input_row_bytes(const AttentionShape& shape) {
  return input_values(shape) * (shape.format == TileFormat::int8 ? 1 : shape.element_bytes);
}

double projection_flops_per_block(const AttentionShape& shape) {
  return 4.0 * shape.block_size * shape.heads * shape.head_size *
         static_cast<double>(input_values(shape));
}

double flops_per_entry(const AttentionShape& shape) {
  return 4.0 * shape.block_size * shape.block_size * shape.head_size;
}

DetailedCost evaluate_in_detail(const Plan& plan, const BlockMask& mask,
                                const AttentionShape& shape, const Topology& topology,
                                double share) {
  const Routing routing(plan, mask);
  DetailedCost cost;
  double all_flops = 0;
  double all_speed = 0;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    double flops = 0;
    for (int head = 0; head < shape.heads; ++head)
      flops += share * static_cast<double>(routing.work[head][rank]) * flops_per_entry(shape);
    cost.rank_seconds.push_back(flops / attention_flops_of(topology.ranks[rank], shape));
    all_flops += flops;
    all_speed += attention_flops_of(topology.ranks[rank], shape);
  }
  const double even = all_flops / all_speed;
  if (all_flops > 0) cost.imbalance = std::ranges::max(cost.rank_seconds) / even;
  if (topology.shares_processor) std::ranges::fill(cost.rank_seconds, even);
  cost.compute_seconds = std::ranges::max(cost.rank_seconds);
  const Crossings crossings = count_crossings(plan, routing);
  cost.volume = static_cast<double>(crossings.tiles + crossings.partial_results) +
                static_cast<double>(crossings.partial_results) / 64;
  if (plan.strategy == Strategy::ring) {
    evaluate_ring(plan, mask, shape, topology, share, cost);
  } else if (plan.strategy == Strategy::gather) {
    evaluate_gather(plan, shape, topology, cost);
  } else {
    evaluate_routed(plan, routing, shape, topology, cost);
  }
  return cost;
}

PlanCost evaluate_plan(const Plan& plan, const BlockMask& mask, const AttentionShape& shape,
                       const Topology& topology) {
  check_problem(mask, shape, topology);
  check_plan(plan, mask, shape.heads, count_of(topology.ranks));
  return evaluate_in_detail(plan, mask, shape, topology);
}

}  // namespace sparsp
