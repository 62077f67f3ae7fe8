#include "attention/chunks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "support/numbers.hpp"

namespace sparsp {
namespace {

/// Of a rank's work: enough to last until the first chunk has arrived.
constexpr double kEarlyShare = 0.2;
/// A row is begun early only if this share of its keys is local: resuming it has a cost too.
constexpr double kLeastLocalShare = 0.125;

/// A rank's rows of one head.
struct HeadGroup {
  std::vector<ChunkRow> split, own, visiting;
  int cost_class = 0;  ///< The logarithm of the tiles that it fetches for a unit of work.
};

/// [rank][head]
Table<HeadGroup> group_rows(const Plan& plan, const Routing& routing, const BlockMask& mask) {
  Table<HeadGroup> groups(plan.ranks, plan.site.size());
  for (int head = 0; head < count_of(plan.site); ++head) {
    const auto keys_at = keys_of_split_rows(plan, head);
    std::vector<int> fetched(plan.ranks);
    for (int block = 0; block < mask.blocks(); ++block) {
      const int home = plan.home[block];
      const Bits row = mask.row(head, block);
      for_each_bit(routing.key_ranks[head][block] & ~bit(home),
                   [&](int rank) { fetched[rank] += 2; });
      for_each_bit(routing.query_ranks[head][block], [&](int rank) {
        HeadGroup& group = groups[rank][head];
        if (rank != home) ++fetched[rank];
        if (routing.is_split[block]) {
          group.split.push_back({head, block, count_common(row, keys_at[rank])});
        } else {
          (rank == home ? group.own : group.visiting).push_back({head, block, count_bits(row)});
        }
      });
    }
    for (int rank = 0; rank < plan.ranks; ++rank) {
      const double ratio =
          (fetched[rank] + 1.0) / static_cast<double>(routing.work[head][rank] + 1);
      groups[rank][head].cost_class = static_cast<int>(std::lround(std::log2(ratio)));
    }
  }
  return groups;
}

/// The first chunk's data travels while the mask is made. A head with visiting rows needs it all
/// for certain, whereas one at home would leave the wire idle, and then miss keys. Returns whether
/// there is such a head.
bool put_a_certain_head_first(std::span<HeadGroup> groups) {
  const auto certain =
      std::ranges::find_if(groups, [](const HeadGroup& group) { return !group.visiting.empty(); });
  if (certain == groups.end()) return false;
  std::rotate(groups.begin(), certain, certain + 1);
  return true;
}

/// The first head starts with rows that need no query sent, and the others end with rows that send
/// no result.
std::vector<ChunkRow> rows_in_order(std::span<HeadGroup> groups) {
  std::vector<ChunkRow> rows;
  for (HeadGroup& group : groups) {
    if (!rows.empty()) group.own.swap(group.visiting);
    for (const auto* part : {&group.split, &group.own, &group.visiting})
      rows.insert(rows.end(), part->begin(), part->end());
  }
  return rows;
}

std::int64_t work_of(std::span<const ChunkRow> rows) {
  return std::transform_reduce(rows.begin(), rows.end(), std::int64_t{0}, std::plus(),
                               [](const ChunkRow& row) { return row.work; });
}

/// Wholly local rows that are not needed early go last, to run while the last results return.
void choose_early_work(std::vector<ChunkRow>& rows, const Plan& plan, const Routing& routing,
                       const BlockMask& mask, int rank, Bits held) {
  auto budget = static_cast<std::int64_t>(kEarlyShare * static_cast<double>(work_of(rows)));
  const auto local_keys = [&](const ChunkRow& row) {
    return plan.home[row.block] == rank && !routing.is_split[row.block]
               ? count_common(mask.row(row.head, row.block), held)
               : -1;
  };
  const auto wholly_local = std::ranges::stable_partition(
      rows, [&](const ChunkRow& row) { return local_keys(row) < row.work; });
  for (ChunkRow& row : wholly_local) {
    if (budget <= 0) break;
    budget -= std::exchange(row.work, 0);
    row.starts_early = true;
    row.chunk = -1;
  }
  int room = AttentionChunks::most_resumed_rows(count_of(plan.site), count_bits(held));
  for (auto row = std::reverse_iterator(wholly_local.begin());
       row != rows.rend() && budget > 0 && room > 0; ++row) {
    const int local = local_keys(*row);
    if (local < kLeastLocalShare * row->work) continue;
    row->starts_early = true;
    row->work -= local;
    budget -= local;
    --room;
  }
}

/// Chunks are short at both ends, where the wire shows, and end with a head where one is near.
void cut_into_chunks(std::span<ChunkRow> rows, int count, int first_width) {
  std::vector<std::int64_t> head_ends;
  std::int64_t total = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    total += rows[i].work;
    if (i + 1 == rows.size() || rows[i + 1].head != rows[i].head) head_ends.push_back(total);
  }
  std::vector<int> widths(count);
  for (int chunk = 0; chunk < count; ++chunk)
    widths[chunk] = std::min({chunk + first_width, count - chunk, 3});
  const std::int64_t all_widths = std::accumulate(widths.begin(), widths.end(), 0);
  std::int64_t passed_widths = 0;
  std::int64_t done = 0;
  auto row = rows.begin();
  for (int chunk = 0; chunk < count && !rows.empty(); ++chunk) {
    std::int64_t end = total * (passed_widths += widths[chunk]) / all_widths;
    const std::int64_t nearest =
        std::ranges::min(head_ends, {}, [&](std::int64_t at) { return std::abs(at - end); });
    if (2 * std::abs(nearest - end) * all_widths <
        total * std::min(widths[chunk], widths[std::min(chunk + 1, count - 1)]))
      end = nearest;
    for (; row != rows.end() && (done < end || chunk + 1 == count); done += row++->work) {
      if (row->chunk >= 0) row->chunk = chunk;
    }
  }
}

}  // namespace

Table<std::uint64_t> keys_of_split_rows(const Plan& plan, int head) {
  return plan.split_rows.empty() ? Table<std::uint64_t>()
                                 : blocks_by_rank(plan.site[head], plan.ranks);
}

AttentionChunks::AttentionChunks(const Plan& plan, const Routing& routing, const BlockMask& mask,
                                 int count, bool is_predicted)
    : of_keys(plan.site.size(), mask.blocks(), count - 1), of_queries(of_keys) {
  Table<HeadGroup> groups = group_rows(plan, routing, mask);
  const Table<std::uint64_t> held = blocks_by_rank(plan.home, plan.ranks);
  const BlockMask dense = BlockMask::dense(mask.blocks());
  for (int rank = 0; rank < plan.ranks; ++rank) {
    // Heads that need little come first, so that the wire gets ahead.
    std::ranges::stable_sort(groups[rank], {}, &HeadGroup::cost_class);
    const bool starts_certain = is_predicted && put_a_certain_head_first(groups[rank]);
    std::vector<ChunkRow>& mine = rows.emplace_back(rows_in_order(groups[rank]));
    if (count == 1) continue;
    if (!is_predicted) choose_early_work(mine, plan, routing, mask, rank, held[rank]);
    // With no early work, the first chunk must last until the second has arrived. But one of heads
    // at home stays short, since some of its keys travel in vain.
    cut_into_chunks(mine, count, starts_certain ? 2 : 1);
    Table<std::uint64_t> present(plan.site.size(), mask.row_words());
    for (const ChunkRow& row : mine) {
      if (row.chunk < 0) continue;
      const auto need = [&](int& chunk) { chunk = std::min(chunk, row.chunk); };
      if (plan.home[row.block] != rank) need(of_queries[row.head][row.block]);
      const Bits keys = (is_predicted ? dense : mask).row(row.head, row.block);
      for (int word = 0; word < mask.row_words(); ++word) {
        for_each_bit(keys[word] & ~held[rank][word] & ~present[row.head][word], [&](int index) {
          const int key = 64 * word + index;
          if (routing.is_split[row.block] && plan.site[row.head][key] != rank) return;
          set_bit(present[row.head], key);
          need(of_keys[row.head][key]);
        });
      }
    }
  }
}

}  // namespace sparsp
