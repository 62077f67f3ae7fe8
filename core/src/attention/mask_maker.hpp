#pragma once

#include "attention/layer_work.hpp"
#include "attention/schedule.hpp"
#include "attention/tile_packer.hpp"
#include "sparsity/pattern.hpp"
#include "support/numbers.hpp"

namespace sparsp {

struct MadeMask {
  BlockMask mask;
  /// [head], where they were measured on sampled rows: the share of attention mass that it keeps,
  /// and the relative error of the output.
  std::vector<float> kept_mass;
  std::vector<float> errors;
  Stopwatch since_arrival;  ///< Of the device's result on the host.
};

/// One rank's part in making a mask from the data. The ranks share a few vectors for each block and
/// some sampled queries, never whole blocks, and the mask does not depend on where the blocks live.
class MaskMaker {
 public:
  struct Place {
    Team& team;
    Transport& transport;
    int rank;
    const AttentionShape& shape;
    const std::vector<int>& home;
    const std::vector<int>& block_lengths;
    const RankSchedule& layout;  ///< Of the tiles that it reads.
  };

  MaskMaker(const MaskMaker&) = delete;
  MaskMaker& operator=(const MaskMaker&) = delete;
  virtual ~MaskMaker() = default;

  /// Every rank sets the same rule, of a kind that this maker takes. A rule allocates only once.
  virtual void set_rule(const MaskRule& rule) = 0;
  /// Fills the tiles that it reads: queries and keys, and values too if it has summaries.
  [[nodiscard]] TilePacker packer(const RankTiles& tiles) const;
  /// These two queue the work, within a round that the caller ends. What is queued between them
  /// runs while the data travels. The first needs the keys, and the values if it has summaries, or
  /// else the queries.
  virtual void pool(const RankTiles& tiles) = 0;
  /// `meanwhile` is called before each wait for the other ranks, at most kMostWaits times. What it
  /// queues must leave the rank's own tiles and the spare ones alone.
  void choose(const RankTiles& tiles, std::function<void()> meanwhile = [] {});
  static constexpr int kMostWaits = 4;
  /// Waits for the result. For the team's leading rank alone.
  [[nodiscard]] virtual MadeMask finish() const = 0;

  /// If set, the packer must measure the rank's blocks into these.
  [[nodiscard]] const kernels::Moments& own_moments() const { return own_moments_; }
  /// If they have data, they stand in for the blocks that the mask skips.
  [[nodiscard]] const kernels::Summaries& summaries() const { return summaries_; }

  /// The mask on the device, unless the rule is a HeadChoice: [block][head], in the order of homes.
  [[nodiscard]] const std::uint64_t* rows() const { return at<std::uint64_t>(rows_); }

 protected:
  /// An array in the memory that the ranks exchange.
  struct Region {
    std::size_t offset = 0;
    std::size_t row_bytes = 0;
  };

  /// A query row. Samples are grouped by their homes.
  struct Sample {
    int block = 0;
    int row = 0;
  };

  /// The last `exact_blocks` see everything, and give no samples.
  MaskMaker(const Place& place, int exact_blocks, int samples, int exchanges);

  virtual void choose_rows(const RankTiles& tiles) = 0;

  /// Every rank has the same layout, so regions whose size is its own come last.
  Region add_region(int rows, std::size_t row_bytes);
  /// finish() can read the regions so far.
  void end_result();
  void allocate_regions();
  /// Of rows that are grouped by the rank that fills them, from `starts[rank]` on.
  void add_gather(int exchange, const Region& region, const std::vector<int>& starts);
  void begin_round();
  /// Of an exchange that was sent only just now.
  void receive_late(int index);
  void exchange(int index);
  /// Chooses this rank's rows of the mask, and gathers all, in an exchange behind the others.
  void select(kernels::SelectBlocks args);
  /// Waits for the result, and returns the gathered rows.
  [[nodiscard]] MadeMask await_mask() const;

  [[nodiscard]] kernels::BlockScores scored(const float* scores) const;
  [[nodiscard]] int own_blocks() const { return count_of(own_lengths_); }
  [[nodiscard]] int place_of(int own_block) const {
    return column_of_block_[own_block] - first_column_[rank_];
  }
  [[nodiscard]] std::span<const Sample> own_samples() const {
    return std::span(samples_).subspan(first_sample_[rank_],
                                       first_sample_[rank_ + 1] - first_sample_[rank_]);
  }

  template <typename Value>
  [[nodiscard]] Value* at(const Region& region, int row = 0) const {
    return reinterpret_cast<Value*>(memory_.data() + region.offset + row * region.row_bytes);
  }
  template <typename Value>
  [[nodiscard]] const Value* fetched(const Region& region) const {
    return reinterpret_cast<const Value*>(result_.data() + region.offset);
  }

  Device& device_;
  Transport& transport_;
  int rank_;
  AttentionShape shape_;
  int blocks_;
  int row_words_;
  std::vector<int> column_of_block_;  ///< Columns are blocks in the order of their homes.
  std::vector<int> first_column_;     ///< [rank], and the end.
  std::vector<int> own_lengths_;
  std::vector<Sample> samples_;
  std::vector<int> first_sample_;
  std::vector<Exchange> exchanges_;
  /// On the device. `keys_` is [head][own block].
  Buffer columns_, query_tiles_, key_tiles_, block_lengths_, keys_;
  kernels::Moments own_moments_;
  kernels::Summaries summaries_;

 private:
  void choose_samples(const Place& place, int count);
  void fetch_result();

  std::function<void()> meanwhile_;
  bool reads_result_;
  int first_exact_block_;
  int first_exact_row_ = 0;
  std::size_t end_ = 0;
  Region rows_;
  Buffer memory_;
  Buffer result_;
  std::unique_ptr<Event> result_ready_;
};

/// For PooledSelection and HeadChoice.
[[nodiscard]] std::unique_ptr<MaskMaker> make_pooled_mask_maker(const MaskMaker::Place& place);
/// For GuardedSelection. The layout needs spare tiles.
[[nodiscard]] std::unique_ptr<MaskMaker> make_guarded_mask_maker(const MaskMaker::Place& place,
                                                                 int condition_blocks);

}  // namespace sparsp
