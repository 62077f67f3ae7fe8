#pragma once

#include "attention/layer_work.hpp"
#include "attention/schedule.hpp"
#include "attention/tile_packer.hpp"
#include "sparsity/pattern.hpp"

namespace sparsp {

struct MadeMask {
  BlockMask mask;
  /// [head]: the share of the sampled rows' attention mass that it keeps, if that was measured.
  std::vector<float> kept_mass;
};

/// One rank's part in making a mask from the data. The ranks share block means and a few sampled
/// queries, never whole blocks, and what comes out does not depend on where the blocks live.
class MaskMaker {
 public:
  /// It reads the queries and keys from the tiles that `layout` gives them.
  MaskMaker(Team& team, Transport& transport, int rank, const AttentionShape& shape,
            const std::vector<int>& home, const std::vector<int>& block_lengths,
            const RankSchedule& layout);

  /// Every rank sets the same rule, which must not be a FixedMask. A rule allocates only once.
  void set_rule(const MaskRule& rule);
  void pack(const RankTiles& tiles, Rows rows, const HeadRows& queries, const HeadRows& keys);
  /// These two queue the work, within a round that the caller ends. What is queued between them
  /// runs while the block means travel.
  void pool(const kernels::TileArray& tiles);
  void choose(const kernels::TileArray& tiles);
  /// Waits for the result. For the team's leading rank alone.
  [[nodiscard]] MadeMask finish() const;

  /// The mask of a PooledSelection on the device, and where each of its rows lies.
  [[nodiscard]] const std::uint64_t* rows() const { return at<std::uint64_t>(rows_); }
  [[nodiscard]] int row_of(int head, int block) const {
    return column_of_block_[block] * shape_.heads + head;
  }

 private:
  /// An array in the shared memory, whose rows are grouped by the rank that fills them.
  struct Region {
    std::size_t offset = 0;
    std::size_t row_bytes = 0;
  };

  void choose_samples(const std::vector<int>& home, const std::vector<int>& block_lengths,
                      const RankSchedule& layout, std::vector<kernels::RowRange>& ranges);
  void lay_out_memory(bool reads_result);
  [[nodiscard]] kernels::RowRange range_into(const Region& region, int row, int head, int tile,
                                             int first, int count) const;
  void add_gather(Exchange& exchange, const Region& region, const std::vector<int>& starts,
                  int receivers) const;
  void exchange(int index);
  void select(const PooledSelection& rule, const kernels::TileArray& tiles);
  void compare(const HeadChoice& rule, const kernels::TileArray& tiles);
  void probe(const kernels::TileArray& tiles);
  void calibrate(const float* scores, double target, int slot);

  template <typename Value>
  [[nodiscard]] Value* at(const Region& region, int row = 0) const {
    return reinterpret_cast<Value*>(memory_.data() + region.offset + row * region.row_bytes);
  }

  Device& device_;
  Transport& transport_;
  int rank_;
  AttentionShape shape_;
  int blocks_;
  int row_words_;
  std::vector<int> column_of_block_;  ///< Columns are blocks in the order of their homes.
  std::vector<int> first_column_;     ///< [rank], and the end.
  std::vector<int> first_sample_;
  std::vector<int> sample_blocks_;
  MaskRule rule_;

  Region key_means_, samples_, sample_means_, query_means_, log_sums_, levels_, kept_mass_,
      agreed_mass_, rows_;
  Buffer memory_;
  Tensor scores_;
  Buffer candidate_scores_;
  Buffer query_tiles_, key_tiles_, block_lengths_, keys_, ranges_, columns_, sample_columns_,
      text_columns_;
  std::vector<Exchange> exchanges_;
  Buffer result_;
  std::unique_ptr<Event> result_ready_;
};

}  // namespace sparsp
