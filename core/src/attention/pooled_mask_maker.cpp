#include <cmath>

#include "attention/mask_maker.hpp"
#include "support/bits.hpp"

namespace sparsp {
namespace {

using kernels::kSamples;

class PooledMaskMaker final : public MaskMaker {
 public:
  explicit PooledMaskMaker(const Place& place)
      : MaskMaker(place, place.shape.text_blocks, kSamples, kExchanges) {
    const std::size_t heads = shape_.heads;
    const std::size_t token_bytes = heads * shape_.head_size * sizeof(float);
    kept_mass_ = add_region(kMostCandidates, heads * sizeof(float));
    agreed_mass_ = add_region(kMostCandidates, heads * sizeof(float));
    end_result();
    log_sums_ = add_region(blocks_, heads * kSamples * sizeof(float));
    key_means_ = add_region(blocks_, token_bytes);
    queries_ = add_region(kSamples, token_bytes);
    query_means_ = add_region(own_blocks(), token_bytes);
    allocate_regions();
    scores_ = device_.tensor(DType::f32, own_blocks(), std::int64_t{shape_.heads} * blocks_);
    ranges_ = device_.upload_table(list_ranges(place.layout));

    add_gather(kMeans, key_means_, first_column_);
    add_gather(kMeans, queries_, first_sample_);
    add_gather(kLogSums, log_sums_, first_column_);
    // Each process plans for itself, and different cards may round differently.
    const int everyone = place.team.size();
    const int planners = count_of(place.team.local_ranks()) == everyone ? 1 : everyone;
    for (int to = 1; to < planners; ++to) {
      exchanges_[kKeptMass].add(
          {0, to, kept_mass_.offset, agreed_mass_.offset, kMostCandidates * kept_mass_.row_bytes});
    }
    if (rank_ == 0) agreed_mass_ = kept_mass_;
  }

  void set_rule(const MaskRule& rule) override {
    rule_ = rule;
    const auto* choice = std::get_if<HeadChoice>(&rule);
    if (choice == nullptr || is_kept_.size() > 0) return;
    const int candidates = choice->candidates->heads();
    if (candidates > kMostCandidates) throw std::logic_error("too many candidate masks");
    Table<std::uint8_t> is_kept(std::size_t{kSamples} * candidates, blocks_);
    for (int row = 0; row < candidates * kSamples; ++row) {
      for_each_bit(choice->candidates->row(row / kSamples, samples_[row % kSamples].block),
                   [&](int block) { is_kept[row][column_of_block_[block]] = 1; });
    }
    is_kept_ = device_.upload_table(is_kept.values());
  }

  void pool(const RankTiles& tiles) override {
    begin_round();
    device_.kernels().average_rows({tiles, ranges_.as<kernels::RowRange>(),
                                    static_cast<int>(ranges_.size() / sizeof(kernels::RowRange)),
                                    at<float>({})});
    transport_.send(rank_, Channel::mask_data, kMeans);
  }

  void choose_rows(const RankTiles& tiles) override {
    transport_.receive(rank_, Channel::mask_data, kMeans);
    if (const auto* pooled = std::get_if<PooledSelection>(&rule_)) {
      select_by_means(*pooled);
    } else {
      compare(*std::get<HeadChoice>(rule_).candidates, tiles);
    }
  }

  [[nodiscard]] MadeMask finish() const override {
    MadeMask made = await_mask();
    const auto* choice = std::get_if<HeadChoice>(&rule_);
    for (int head = 0; choice != nullptr && head < shape_.heads; ++head) {
      const auto mass_of = [&](int slot) {
        return fetched<float>(agreed_mass_)[slot * shape_.heads + head];
      };
      int best = 0;
      for (int slot = 1; slot < choice->candidates->heads(); ++slot) {
        if (mass_of(slot) > mass_of(best)) best = slot;
      }
      made.kept_mass.push_back(mass_of(best));
      for (int block = 0; block < blocks_; ++block)
        std::ranges::copy(choice->candidates->row(best, block), made.mask.row(head, block).begin());
    }
    return made;
  }

 private:
  static constexpr int kMostCandidates = 4;
  static constexpr int kMeans = 0, kLogSums = 1, kKeptMass = 2, kExchanges = 3;

  [[nodiscard]] std::vector<kernels::RowRange> list_ranges(const RankSchedule& layout) const {
    std::vector<kernels::RowRange> ranges;
    for (int head = 0; head < shape_.heads; ++head) {
      const auto add = [&](const Region& region, int row, int tile, int first, int count) {
        const std::size_t output =
            (region.offset + row * region.row_bytes) / (shape_.head_size * sizeof(float));
        ranges.push_back({tile * shape_.block_size + first, count, static_cast<int>(output) + head,
                          &region == &key_means_});
      };
      for (int i = 0; i < own_blocks(); ++i) {
        add(key_means_, first_column_[rank_] + i, layout.key_tiles[i][head], 0, own_lengths_[i]);
        add(query_means_, i, layout.query_tiles[i][head], 0, own_lengths_[i]);
      }
      int sample = first_sample_[rank_];
      for (const auto [block, row] : own_samples())
        add(queries_, sample++, layout.query_tiles[place_of(block)][head], row, 1);
    }
    return ranges;
  }

  void select_by_means(const PooledSelection& rule) {
    const std::int64_t width = std::int64_t{shape_.heads} * shape_.head_size;
    if (own_blocks() > 0) {
      device_.kernels().matmul(
          {.input = {at<float>(query_means_), DType::f32, own_blocks(), shape_.head_size, width},
           .weight = {at<float>(key_means_), DType::f32, blocks_, shape_.head_size, width},
           .output = scores_.column_range(0, blocks_),
           .scale = 1 / std::sqrt(static_cast<float>(shape_.head_size)),
           .repeats = shape_.heads});
    }
    select({scored(scores_.floats()), rule.selection, static_cast<float>(rule.amount)});
  }

  void compare(const BlockMask& candidates, const kernels::TileArray& tiles) {
    device_.kernels().probe_keys({tiles, keys_.as<kernels::KeyBlock>(), shape_.heads, own_blocks(),
                                  at<float>(queries_), at<float>(log_sums_, first_column_[rank_])});
    exchange(kLogSums);
    device_.kernels().launch(
        kernels::MeasureKeptMass{at<float>(log_sums_), is_kept_.as<std::uint8_t>(),
                                 candidates.heads(), shape_.heads, blocks_, at<float>(kept_mass_)});
    exchange(kKeptMass);
  }

  MaskRule rule_;
  Region kept_mass_, agreed_mass_, log_sums_, key_means_, queries_, query_means_;
  Tensor scores_;
  Buffer ranges_;
  Buffer is_kept_;
};

}  // namespace

std::unique_ptr<MaskMaker> make_pooled_mask_maker(const MaskMaker::Place& place) {
  return std::make_unique<PooledMaskMaker>(place);
}

}  // namespace sparsp
