#include "plan/search_problem.hpp"

#include <algorithm>
#include <numeric>

#include "plan/cost.hpp"

namespace sparsp {

HeadPattern::HeadPattern(const BlockMask& mask, int head, int text_blocks)
    : row_work(row_work_of(mask, head, text_blocks)), rows(mask.blocks(), mask.row_words()) {
  for (int query = 0; query < mask.blocks(); ++query) {
    work += row_work[query];
    if (query < mask.blocks() - text_blocks) {
      unite(rows[query], mask.row(head, query));
    } else {
      for_each_bit(mask.row(head, query), [&](int key) { set_bit(rows[key], key); });
    }
  }
}

std::vector<SharedPattern> PatternSet::heads_of(const BlockMask& mask, int heads, int text_blocks) {
  std::vector<SharedPattern> result;
  for (int head = 0; head < mask.heads(); ++head) {
    auto pattern = std::make_shared<const HeadPattern>(mask, head, text_blocks);
    const auto known =
        std::ranges::find_if(patterns_, [&](const auto& other) { return *other == *pattern; });
    result.push_back(known != patterns_.end() ? *known : patterns_.emplace_back(pattern));
  }
  result.resize(heads, result[0]);
  return result;
}

RankLimits::RankLimits(const Topology& topology, int blocks, int text_block_count)
    : shares(speed_shares(topology)), text_blocks(text_block_count) {
  const auto& pairs = topology.pair_bytes_per_second;
  for (int rank = 0; rank < ranks(); ++rank) {
    most_blocks.push_back(static_cast<int>(std::ceil(kWorkLimit * blocks * shares[rank] - 1e-9)));
    const double link = topology.ranks[rank].link_bytes_per_second;
    double cost = 0;
    for (int other = 0; other < ranks(); ++other) {
      if (other != rank) cost += 1 / (pairs.empty() ? link : std::min(link, pairs[other][rank]));
    }
    link_costs.push_back(cost);
  }
  const double mean = std::accumulate(link_costs.begin(), link_costs.end(), 0.0) / ranks();
  for (double& cost : link_costs) cost /= mean;
}

}  // namespace sparsp
