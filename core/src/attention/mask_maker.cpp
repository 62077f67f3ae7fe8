#include "attention/mask_maker.hpp"

#include <cmath>
#include <numeric>

#include "support/bits.hpp"

namespace sparsp {
namespace {

using kernels::kSamples;
using kernels::RowRange;
using kernels::Selection;

constexpr int kMostCandidates = 4;

// The exchanges.
constexpr int kMeans = 0;
constexpr int kLogSums = 1;
constexpr int kRows = 2;
constexpr int kKeptMass = 3;

/// Where each rank's items start once they are grouped by rank, and the end.
std::vector<int> starts_by_rank(const std::vector<int>& rank_of_item, int ranks) {
  std::vector<int> starts(ranks + 1);
  for (const int rank : rank_of_item) ++starts[rank + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

}  // namespace

MaskMaker::MaskMaker(Team& team, Transport& transport, int rank, const AttentionShape& shape,
                     const std::vector<int>& home, const std::vector<int>& block_lengths,
                     const RankSchedule& layout)
    : device_(team.device(rank)),
      transport_(transport),
      rank_(rank),
      shape_(shape),
      blocks_(count_of(home)),
      row_words_(ceil_div(blocks_, 64)),
      first_column_(starts_by_rank(home, team.size())),
      exchanges_(4),
      result_ready_(device_.make_event()) {
  std::vector<int> next_column = first_column_;
  std::vector<int> lengths;
  for (int block = 0; block < blocks_; ++block) {
    column_of_block_.push_back(next_column[home[block]]++);
    if (home[block] == rank) lengths.push_back(block_lengths[block]);
  }
  lay_out_memory(team.leads(rank));

  std::vector<RowRange> ranges;
  std::vector<kernels::KeyBlock> keys;
  for (int head = 0; head < shape.heads; ++head) {
    for (int i = 0; i < count_of(lengths); ++i) {
      keys.push_back({layout.key_tiles[i][head], static_cast<std::int16_t>(lengths[i])});
      ranges.push_back(range_into(key_means_, first_column_[rank] + i, head,
                                  layout.key_tiles[i][head], 0, lengths[i]));
      ranges.back().is_keys = true;
      ranges.push_back(
          range_into(query_means_, i, head, layout.query_tiles[i][head], 0, lengths[i]));
    }
  }
  choose_samples(home, block_lengths, layout, ranges);
  std::vector<int> sample_columns = sample_blocks_;
  for (int& block : sample_columns) block = column_of_block_[block];
  sample_columns_ = device_.upload_table(sample_columns);
  ranges_ = device_.upload_table(ranges);
  columns_ = device_.upload_table(column_of_block_);
  if (shape.text_blocks > 0) {
    std::vector<std::uint8_t> is_text(blocks_);
    for (const int column : std::span(column_of_block_).last(shape.text_blocks))
      is_text[column] = 1;
    text_columns_ = device_.upload_table(is_text);
  }
  query_tiles_ = device_.upload_table(layout.query_tiles.values());
  key_tiles_ = device_.upload_table(layout.key_tiles.values());
  block_lengths_ = device_.upload_table(lengths);
  keys_ = device_.upload_table(keys);

  const int everyone = team.size();
  // Each process plans for itself, and within one its first rank does.
  const int planners = count_of(team.local_ranks()) == everyone ? 1 : everyone;
  add_gather(exchanges_[kMeans], key_means_, first_column_, everyone);
  add_gather(exchanges_[kMeans], samples_, first_sample_, everyone);
  add_gather(exchanges_[kMeans], sample_means_, first_sample_, everyone);
  add_gather(exchanges_[kLogSums], log_sums_, first_column_, everyone);
  add_gather(exchanges_[kRows], rows_, first_column_, everyone);
  // Different cards may round differently, and must still choose alike.
  const std::size_t mass_bytes = kMostCandidates * kept_mass_.row_bytes;
  for (int to = 1; to < planners; ++to) {
    exchanges_[kKeptMass].add({0, to, kept_mass_.offset, agreed_mass_.offset, mass_bytes});
  }
  if (rank == 0) agreed_mass_ = kept_mass_;
}

// Every rank has the same layout, so the regions whose size is its own come last.
void MaskMaker::lay_out_memory(bool reads_result) {
  const std::size_t heads = shape_.heads;
  const int own_blocks = first_column_[rank_ + 1] - first_column_[rank_];
  const std::size_t token_bytes = heads * shape_.head_size * sizeof(float);
  std::size_t end = 0;
  const auto add = [&](int rows, std::size_t row_bytes) {
    const Region region{round_up(end, shape_.head_size * sizeof(float)), row_bytes};
    end = region.offset + rows * row_bytes;
    return region;
  };
  kept_mass_ = add(kMostCandidates, heads * sizeof(float));
  agreed_mass_ = add(kMostCandidates, heads * sizeof(float));
  rows_ = add(blocks_, heads * row_words_ * sizeof(std::uint64_t));
  if (reads_result) result_ = device_.allocate_pinned(end);
  levels_ = add(1, heads * sizeof(std::int32_t));
  log_sums_ = add(blocks_, heads * kSamples * sizeof(float));
  key_means_ = add(blocks_, token_bytes);
  samples_ = add(kSamples, token_bytes);
  sample_means_ = add(kSamples, token_bytes);
  query_means_ = add(own_blocks, token_bytes);  // right behind, so that one product scores both
  memory_ = device_.allocate(end);
  device_.clear(memory_.data(), end);
  scores_ = device_.tensor(DType::f32, kSamples + own_blocks, std::int64_t{shape_.heads} * blocks_);
}

RowRange MaskMaker::range_into(const Region& region, int row, int head, int tile, int first,
                               int count) const {
  const std::size_t output =
      (region.offset + row * region.row_bytes) / (shape_.head_size * sizeof(float));
  return {tile * shape_.block_size + first, count, static_cast<int>(output) + head};
}

/// One token from each of kSamples equal stretches of the video, at an irregular place in it.
void MaskMaker::choose_samples(const std::vector<int>& home, const std::vector<int>& block_lengths,
                               const RankSchedule& layout, std::vector<RowRange>& ranges) {
  constexpr double kGoldenRatio = 0.6180339887498949;
  std::vector<std::pair<int, int>> picks;  // block and row
  std::vector<int> owners;
  for (int i = 0; i < kSamples; ++i) {
    const double place =
        (i + std::fmod((i + 1) * kGoldenRatio, 1.0)) / kSamples * (blocks_ - shape_.text_blocks);
    const auto block = static_cast<int>(place);
    picks.emplace_back(block, static_cast<int>((place - block) * block_lengths[block]));
    owners.push_back(home[block]);
  }
  std::ranges::stable_sort(picks, {}, [&](const auto& pick) { return home[pick.first]; });
  first_sample_ = starts_by_rank(owners, count_of(first_column_) - 1);
  for (int sample = 0; sample < kSamples; ++sample) {
    const auto [block, row] = picks[sample];
    sample_blocks_.push_back(block);
    for (int head = 0; head < shape_.heads && home[block] == rank_; ++head) {
      const int tile = layout.query_tiles[column_of_block_[block] - first_column_[rank_]][head];
      ranges.push_back(range_into(samples_, sample, head, tile, row, 1));
      ranges.push_back(range_into(sample_means_, sample, head, tile, 0, block_lengths[block]));
    }
  }
}

void MaskMaker::add_gather(Exchange& exchange, const Region& region, const std::vector<int>& starts,
                           int receivers) const {
  const int ranks = count_of(starts) - 1;
  for (int from = 0; from < ranks; ++from) {
    const std::size_t offset = region.offset + starts[from] * region.row_bytes;
    for (int to = 0; to < receivers; ++to) {
      if (to == from) continue;
      exchange.add(
          {from, to, offset, offset, (starts[from + 1] - starts[from]) * region.row_bytes});
    }
  }
}

void MaskMaker::exchange(int index) {
  if (exchanges_[index].copies.empty()) return;
  transport_.send(rank_, Channel::mask_data, index);
  transport_.receive(rank_, Channel::mask_data, index);
}

void MaskMaker::probe(const kernels::TileArray& tiles) {
  const int first = first_column_[rank_];
  device_.kernels().probe_keys({tiles, keys_.as<kernels::KeyBlock>(), shape_.heads,
                                first_column_[rank_ + 1] - first, at<float>(samples_),
                                at<float>(log_sums_, first)});
  exchange(kLogSums);
}

void MaskMaker::calibrate(const float* scores, double target, int slot) {
  device_.kernels().calibrate_levels(
      {scores, at<float>(log_sums_), sample_columns_.as<std::int32_t>(), shape_.heads, blocks_,
       static_cast<float>(target), at<std::int32_t>(levels_), at<float>(kept_mass_, slot),
       text_columns_.as<std::uint8_t>()});
}

void MaskMaker::select(const PooledSelection& rule, const kernels::TileArray& tiles) {
  const std::int64_t width = std::int64_t{shape_.heads} * shape_.head_size;
  device_.kernels().matmul(
      {.input = {at<float>(sample_means_), DType::f32, scores_.rows, shape_.head_size, width},
       .weight = {at<float>(key_means_), DType::f32, blocks_, shape_.head_size, width},
       .output = scores_.column_range(0, blocks_),
       .scale = 1 / std::sqrt(static_cast<float>(shape_.head_size)),
       .repeats = shape_.heads});
  if (rule.selection == Selection::by_level) {
    probe(tiles);
    calibrate(scores_.floats(), rule.amount, 0);
  }
  const int first = first_column_[rank_];
  device_.kernels().select_blocks(
      {static_cast<const float*>(scores_.at(kSamples)), first_column_[rank_ + 1] - first,
       shape_.heads, blocks_, columns_.as<std::int32_t>(), first, rule.selection,
       static_cast<float>(rule.amount), at<std::int32_t>(levels_), at<std::uint64_t>(rows_, first),
       row_words_, text_columns_.as<std::uint8_t>()});
  exchange(kRows);
}

// Scoring kept blocks 1 and the others 0 puts exactly the candidate's blocks on the lowest level.
void MaskMaker::set_rule(const MaskRule& rule) {
  rule_ = rule;
  const auto* choice = std::get_if<HeadChoice>(&rule);
  if (choice == nullptr || candidate_scores_.size() > 0) return;
  const BlockMask& candidates = *choice->candidates;
  if (candidates.heads() > kMostCandidates) throw std::logic_error("too many candidate masks");
  const std::size_t rows = static_cast<std::size_t>(kSamples) * shape_.heads;
  Table<float> scores(candidates.heads() * rows, blocks_);
  for (std::size_t row = 0; row < candidates.heads() * rows; ++row) {
    const Bits kept =
        candidates.row(static_cast<int>(row / rows), sample_blocks_[row % rows / shape_.heads]);
    for_each_bit(kept, [&](int block) { scores[row][column_of_block_[block]] = 1; });
  }
  candidate_scores_ = device_.upload_table(scores.values());
}

void MaskMaker::compare(const HeadChoice& rule, const kernels::TileArray& tiles) {
  const BlockMask& candidates = *rule.candidates;
  const std::size_t rows = static_cast<std::size_t>(kSamples) * shape_.heads;
  probe(tiles);
  for (int slot = 0; slot < candidates.heads(); ++slot) {
    calibrate(candidate_scores_.as<float>() + slot * rows * blocks_, 0, slot);
  }
}

void MaskMaker::pack(const RankTiles& tiles, Rows rows, const HeadRows& queries,
                     const HeadRows& keys) {
  const TilePacker packer{.device = device_,
                          .tiles = tiles,
                          .heads = shape_.heads,
                          .query_tiles = query_tiles_.as<std::int32_t>(),
                          .key_tiles = key_tiles_.as<std::int32_t>(),
                          .block_lengths = block_lengths_.as<std::int32_t>()};
  packer.pack(kernels::TileRole::query, queries, rows.first);
  packer.pack(kernels::TileRole::key, keys, rows.first);
}

void MaskMaker::pool(const kernels::TileArray& tiles) {
  transport_.begin(rank_, memory_.data(), exchanges_, Channel::mask_data);
  device_.kernels().average_rows({tiles, ranges_.as<RowRange>(),
                                  static_cast<int>(ranges_.size() / sizeof(RowRange)),
                                  memory_.as<float>()});
  transport_.send(rank_, Channel::mask_data, kMeans);
}

void MaskMaker::choose(const kernels::TileArray& tiles) {
  transport_.receive(rank_, Channel::mask_data, kMeans);
  if (const auto* pooled = std::get_if<PooledSelection>(&rule_)) {
    select(*pooled, tiles);
  } else {
    compare(std::get<HeadChoice>(rule_), tiles);
  }
  exchange(kKeptMass);
  if (result_.size() == 0) return;
  // On the compute lane, the copy would hold up the kernels behind it.
  device_.order(Lane::compute, Lane::outgoing);
  device_.copy(result_.data(), memory_.data(), result_.size(), Lane::outgoing);
  device_.record(*result_ready_, Lane::outgoing);
}

MadeMask MaskMaker::finish() const {
  MadeMask made{BlockMask(shape_.heads, blocks_), {}};
  device_.await(*result_ready_);
  const auto* kept_mass = reinterpret_cast<const float*>(result_.data() + agreed_mass_.offset);
  const auto* rows = reinterpret_cast<const std::uint64_t*>(result_.data() + rows_.offset);
  const auto* choice = std::get_if<HeadChoice>(&rule_);
  const bool is_measured =
      choice != nullptr || std::get<PooledSelection>(rule_).selection == Selection::by_level;
  for (int head = 0; head < shape_.heads; ++head) {
    int best = 0;
    for (int slot = 1; choice != nullptr && slot < choice->candidates->heads(); ++slot) {
      if (kept_mass[slot * shape_.heads + head] > kept_mass[best * shape_.heads + head])
        best = slot;
    }
    if (is_measured) made.kept_mass.push_back(kept_mass[best * shape_.heads + head]);
    for (int block = 0; block < blocks_; ++block) {
      const std::ptrdiff_t row = row_of(head, block);
      unite(made.mask.row(head, block), choice != nullptr
                                            ? choice->candidates->row(best, block)
                                            : Bits(rows + row * row_words_, row_words_));
    }
  }
  return made;
}

}  // namespace sparsp
