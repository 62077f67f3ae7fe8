#include "plan/routing.hpp"

#include <algorithm>

#include "support/numbers.hpp"

namespace sparsp {

Routing::Routing(const Plan& plan, const BlockMask& mask)
    : key_ranks(plan.site.size(), mask.blocks()),
      query_ranks(plan.site.size(), mask.blocks()),
      work(plan.site.size(), plan.ranks),
      is_split(mask.blocks()) {
  for (const int block : plan.split_rows) is_split[block] = true;
  const bool goes_everywhere = plan.strategy == Strategy::ring || plan.strategy == Strategy::gather;
  const bool needs_every_key = goes_everywhere || plan.strategy == Strategy::ulysses;
  for (int head = 0; head < count_of(plan.site); ++head) {
    const std::vector<int>& site = plan.site[head];
    Table<std::uint64_t> demand(plan.ranks, mask.row_words());
    RankSet working = goes_everywhere ? ~RankSet{0} >> (64 - plan.ranks) : 0;
    for (int query = 0; query < mask.blocks(); ++query) {
      const Bits row = mask.row(head, query);
      if (is_split[query]) {
        for_each_bit(row, [&](int key) {
          set_bit(demand[site[key]], key);
          query_ranks[head][query] |= bit(site[key]);
          ++work[head][site[key]];
        });
        continue;
      }
      unite(demand[site[query]], row);
      working |= query_ranks[head][query] = bit(site[query]);
      work[head][site[query]] += count_bits(row);
    }
    if (needs_every_key) std::ranges::fill(key_ranks[head], working);
    for (int rank = 0; rank < plan.ranks; ++rank) {
      for_each_bit(demand[rank], [&](int key) { key_ranks[head][key] |= bit(rank); });
    }
  }
}

RankSet ranks_among(const std::vector<int>& rank_of_block) {
  RankSet ranks = 0;
  for (const int rank : rank_of_block) ranks |= bit(rank);
  return ranks;
}

Table<std::uint64_t> blocks_by_rank(const std::vector<int>& rank_of_block, int ranks) {
  Table<std::uint64_t> blocks(ranks, ceil_div(count_of(rank_of_block), 64));
  for (int block = 0; block < count_of(rank_of_block); ++block) {
    set_bit(blocks[rank_of_block[block]], block);
  }
  return blocks;
}

}  // namespace sparsp
