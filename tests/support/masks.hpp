#pragma once

#include <algorithm>
#include <random>
#include <set>

#include "sparsp/plan.hpp"

namespace sparsp::testing {

/// About one row in eight is empty.
inline BlockMask random_mask(int heads, int blocks, double density, unsigned seed) {
  std::mt19937 engine(seed);
  BlockMask mask(heads, blocks);
  for (int row = 0; row < heads * blocks; ++row) {
    std::bernoulli_distribution keeps(engine() % 8 == 0 ? 0 : density);
    for (int key = 0; key < blocks; ++key) {
      if (keeps(engine)) mask.keep(row / blocks, row % blocks, key);
    }
  }
  return mask;
}

inline Topology equal_ranks(int count) { return {std::vector<RankSpeed>(count), {}}; }

using Traffic = std::vector<std::vector<std::uint64_t>>;

/// [from][to], straight from the definition: what a kept entry needs arrives once, and nothing
/// else.
inline Traffic demanded_bytes(const Plan& plan, const BlockMask& mask,
                              const AttentionShape& shape) {
  const std::uint64_t tile =
      std::uint64_t{1} * shape.block_size * shape.head_size * shape.element_bytes;
  Traffic bytes(plan.ranks, std::vector<std::uint64_t>(plan.ranks));
  for (int head = 0; head < shape.heads; ++head) {
    std::set<std::pair<int, int>> keys_at;
    for (int query = 0; query < mask.blocks(); ++query) {
      const bool is_split = std::ranges::count(plan.split_rows, query) > 0;
      std::set<int> sites;
      if (!is_split) sites.insert(plan.site[head][query]);
      for (int key = 0; key < mask.blocks(); ++key) {
        if (!mask.keeps(head, query, key)) continue;
        keys_at.emplace(key, *sites.insert(plan.site[head][is_split ? key : query]).first);
      }
      for (const int site : sites) {
        bytes[plan.home[query]][site] += tile;
        bytes[site][plan.home[query]] += tile + (is_split ? 4 * shape.block_size : 0);
      }
    }
    for (const auto& [key, site] : keys_at) bytes[plan.home[key]][site] += 2 * tile;
  }
  for (int rank = 0; rank < plan.ranks; ++rank) bytes[rank][rank] = 0;
  return bytes;
}

}  // namespace sparsp::testing
