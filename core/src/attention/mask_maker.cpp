#include "attention/mask_maker.hpp"

#include <cmath>
#include <numeric>

namespace sparsp {
namespace {

/// Where each rank's items start once they are grouped by rank, and the end.
std::vector<int> starts_by_rank(const std::vector<int>& rank_of_item, int ranks) {
  std::vector<int> starts(ranks + 1);
  for (const int rank : rank_of_item) ++starts[rank + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

}  // namespace

MaskMaker::MaskMaker(const Place& place, int exact_blocks, int samples, int exchanges)
    : device_(place.team.device(place.rank)),
      transport_(place.transport),
      rank_(place.rank),
      shape_(place.shape),
      blocks_(count_of(place.home)),
      row_words_(ceil_div(blocks_, 64)),
      first_column_(starts_by_rank(place.home, place.team.size())),
      exchanges_(exchanges + 1),
      reads_result_(place.team.leads(rank_)),
      first_exact_block_(blocks_ - exact_blocks),
      result_ready_(device_.make_event()) {
  std::vector<int> next_column = first_column_;
  for (int block = 0; block < blocks_; ++block) {
    column_of_block_.push_back(next_column[place.home[block]]++);
    if (place.home[block] != rank_) continue;
    own_lengths_.push_back(place.block_lengths[block]);
    if (block < first_exact_block_) ++first_exact_row_;
  }
  choose_samples(place, samples);
  rows_ = add_region(blocks_, sizeof(std::uint64_t) * shape_.heads * row_words_);
  add_gather(exchanges, rows_, first_column_);

  std::vector<kernels::KeyBlock> keys;
  for (int head = 0; head < shape_.heads; ++head) {
    for (int i = 0; i < own_blocks(); ++i)
      keys.push_back({place.layout.key_tiles[i][head], static_cast<std::int16_t>(own_lengths_[i])});
  }
  keys_ = device_.upload_table(keys);
  columns_ = device_.upload_table(column_of_block_);
  query_tiles_ = device_.upload_table(place.layout.query_tiles.values());
  key_tiles_ = device_.upload_table(place.layout.key_tiles.values());
  block_lengths_ = device_.upload_table(own_lengths_);
}

/// One token from each of `count` equal stretches of the video, at an irregular place in it.
void MaskMaker::choose_samples(const Place& place, int count) {
  constexpr double kGoldenRatio = 0.6180339887498949;
  std::vector<int> owners;
  for (int i = 0; i < count; ++i) {
    const double at = (i + std::fmod((i + 1) * kGoldenRatio, 1.0)) / count * first_exact_block_;
    const auto block = static_cast<int>(at);
    samples_.push_back({block, static_cast<int>((at - block) * place.block_lengths[block])});
    owners.push_back(place.home[block]);
  }
  std::ranges::stable_sort(samples_, {}, [&](Sample sample) { return place.home[sample.block]; });
  first_sample_ = starts_by_rank(owners, place.team.size());
}

MaskMaker::Region MaskMaker::add_region(int rows, std::size_t row_bytes) {
  const Region region{round_up(end_, shape_.head_size * sizeof(float)), row_bytes};
  end_ = region.offset + rows * row_bytes;
  return region;
}

void MaskMaker::end_result() {
  if (reads_result_) result_ = device_.allocate_pinned(end_);
}

void MaskMaker::allocate_regions() {
  memory_ = device_.allocate(end_);
  device_.clear(memory_.data(), end_);
}

void MaskMaker::add_gather(int exchange, const Region& region, const std::vector<int>& starts) {
  const int ranks = count_of(starts) - 1;
  for (int from = 0; from < ranks; ++from) {
    const std::size_t offset = region.offset + starts[from] * region.row_bytes;
    for (int to = 0; to < ranks; ++to) {
      if (to == from) continue;
      exchanges_[exchange].add(
          {from, to, offset, offset, (starts[from + 1] - starts[from]) * region.row_bytes});
    }
  }
}

void MaskMaker::begin_round() {
  transport_.begin(rank_, memory_.data(), exchanges_, Channel::mask_data);
}

void MaskMaker::choose(const RankTiles& tiles, std::function<void()> meanwhile) {
  meanwhile_ = std::move(meanwhile);
  choose_rows(tiles);
  fetch_result();
}

void MaskMaker::receive_late(int index) {
  meanwhile_();
  transport_.receive(rank_, Channel::mask_data, index);
}

void MaskMaker::exchange(int index) {
  if (exchanges_[index].copies.empty()) return;
  transport_.send(rank_, Channel::mask_data, index);
  receive_late(index);
}

TilePacker MaskMaker::packer(const RankTiles& tiles) const {
  return {.device = device_,
          .tiles = tiles,
          .heads = shape_.heads,
          .query_tiles = query_tiles_.as<std::int32_t>(),
          .key_tiles = key_tiles_.as<std::int32_t>(),
          .block_lengths = block_lengths_.as<std::int32_t>(),
          .moments = own_moments_};
}

kernels::BlockScores MaskMaker::scored(const float* scores) const {
  return {.scores = scores,
          .rows = own_blocks(),
          .heads = shape_.heads,
          .blocks = blocks_,
          .column_of_block = columns_.as<std::int32_t>(),
          .first_exact_row = first_exact_row_,
          .first_exact_block = first_exact_block_};
}

void MaskMaker::select(kernels::SelectBlocks args) {
  args.mask = at<std::uint64_t>(rows_, first_column_[rank_]);
  args.row_words = row_words_;
  device_.kernels().select_blocks(args);
  exchange(count_of(exchanges_) - 1);
}

void MaskMaker::fetch_result() {
  if (!reads_result_) return;
  // On the compute lane, the copy would hold up the kernels behind it.
  device_.order(Lane::compute, Lane::outgoing);
  device_.copy(result_.data(), memory_.data(), result_.size(), Lane::outgoing);
  device_.record(*result_ready_, Lane::outgoing);
}

// A layer may wait for this, so the memory is taken first, and the result is read in its own order.
MadeMask MaskMaker::await_mask() const {
  MadeMask made{BlockMask(shape_.heads, blocks_)};
  device_.await(*result_ready_);
  made.since_arrival = {};
  for (int block = 0; block < blocks_; ++block) {
    for (int head = 0; head < shape_.heads; ++head) {
      const std::ptrdiff_t row = column_of_block_[block] * shape_.heads + head;
      std::copy_n(fetched<std::uint64_t>(rows_) + row * row_words_, row_words_,
                  made.mask.row(head, block).begin());
    }
  }
  return made;
}

}  // namespace sparsp
