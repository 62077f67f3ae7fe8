#pragma once

#include "plan/routing.hpp"

namespace sparsp {

/// One query block of one head, as one rank computes it.
struct ChunkRow {
  int head = 0;
  int block = 0;
  int work = 0;  ///< Key blocks, not counting those done early.
  /// Its local keys are done before the first chunk, while nothing has arrived yet.
  bool starts_early = false;
  int chunk = 0;  ///< Of the rest of its keys; -1 if it has no others and is all done early.
};

/// When each rank computes what, and from that, when each block has to travel.
struct AttentionChunks {
  /// Under a mask that `is_predicted`, no row starts early, and any row may need any key.
  AttentionChunks(const Plan& plan, const Routing& routing, const BlockMask& mask, int count,
                  bool is_predicted);

  /// The most rows of a rank that are begun early and finished later. Each takes a tile.
  [[nodiscard]] static int most_resumed_rows(int heads, int own_blocks) {
    return heads * own_blocks / 3 + 4;
  }

  std::vector<std::vector<ChunkRow>> rows;  ///< [rank], in the order of computing.
  /// [head][block]: the first chunk in which a rank other than its home needs it.
  Table<int> of_keys;
  Table<int> of_queries;
};

/// [rank]: the keys that it takes of the head's split rows.
[[nodiscard]] Table<std::uint64_t> keys_of_split_rows(const Plan& plan, int head);

}  // namespace sparsp
