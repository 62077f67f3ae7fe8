#include <cmath>
#include <numeric>

#include "attention/mask_maker.hpp"
#include "support/bits.hpp"

// Each rank scores its own query blocks against everyone's summaries, and runs everyone's samples
// against its own keys. The sums of a head meet on one rank, which gives the head its budget.

namespace sparsp {
namespace {

using kernels::kBudgets;
using kernels::SampleSums;

/// From the least share up to all, in equal ratios.
kernels::Budgets budgets_from(double least, int blocks) {
  kernels::Budgets budgets{};
  for (int i = 0; i < kBudgets; ++i) {
    const auto share = static_cast<float>(std::pow(least, 1 - i / (kBudgets - 1.0)));
    budgets.counts[i] = std::min(kernels::top_count(share, blocks), blocks);
  }
  return budgets;
}

class GuardedMaskMaker final : public MaskMaker {
 public:
  // The samples fill one tile, since attention takes no fewer rows.
  GuardedMaskMaker(const Place& place, int condition_blocks)
      : MaskMaker(place, place.shape.text_blocks + condition_blocks, place.shape.block_size,
                  kExchanges),
        type_(shape_.element_bytes == 4 ? DType::f32 : DType::bf16),
        width_(std::int64_t{shape_.heads} * shape_.head_size),
        ranks_(place.team.size()),
        most_judged_(ceil_div(shape_.heads, ranks_)),
        heads_at_once_(std::min(
            shape_.heads, (place.layout.spare_tiles - shape_.heads) / std::max(1, own_blocks()))) {
    for (int rank = 0; rank <= ranks_; ++rank) first_head_.push_back(rank * shape_.heads / ranks_);
    const auto summarised = std::span(place.block_lengths).first(scored(nullptr).first_exact_block);
    covariance_scale_ = 1 / std::reduce(summarised.begin(), summarised.end(), 0.0F);
    lay_out_memory();
    list_exchanges();
    list_rows(place);
    list_probes();
  }

  void set_rule(const MaskRule& rule) override {
    const auto& guarded = std::get<GuardedSelection>(rule);
    budgets_ = budgets_from(guarded.least_kept, blocks_);
    limit_ = static_cast<float>(guarded.error.value_or(INFINITY));
  }

  void pool(const RankTiles& tiles) override {
    begin_round();
    transport_.send(rank_, Channel::mask_data, kMoments);
    device_.kernels().launch(kernels::MeasureCovariance{
        tiles, keys_.as<kernels::KeyBlock>(), own_moments_, scored(nullptr).first_exact_row,
        covariance_scale_, covariance_from(rank_), covariance_parts_.floats()});
    transport_.send(rank_, Channel::mask_data, kCovariances);
  }

  void choose_rows(const RankTiles& tiles) override {
    kernels::Kernels& kernels = device_.kernels();
    const std::int64_t rows = std::ssize(own_samples()) * shape_.heads;
    kernels.launch(kernels::ReadQueries{
        tiles,
        sample_rows_.as<std::int32_t>(),
        {at<void>(queries_, first_sample_[rank_]), type_, rows, shape_.head_size}});
    transport_.send(rank_, Channel::mask_data, kSamples);
    transport_.receive(rank_, Channel::mask_data, kCovariances);
    for (int rank = 1; rank < ranks_; ++rank) {
      kernels.elementwise({kernels::Operation::add, rank == 1 ? covariance_from(0) : covariance_,
                           covariance_from(rank), covariance_});
    }
    kernels.launch(kernels::ArrangeSummaries{tiles, moments_, covariance_,
                                             columns_.as<std::int32_t>(),
                                             all_lengths_.as<std::int32_t>(), summaries_});
    kernels.launch(kernels::EstimateMass{tiles, summaries_, query_tiles_.as<std::int32_t>(),
                                         own_blocks_.as<std::int32_t>(), own_blocks(),
                                         all_lengths_.as<std::int32_t>(),
                                         columns_.as<std::int32_t>(), scores_.floats()});
    kernels.launch(kernels::FindBudgets{scored(scores_.floats()), sample_places_.as<std::int32_t>(),
                                        count_of(own_samples()), budgets_,
                                        at<std::uint8_t>(first_budgets_, first_sample_[rank_])});
    transport_.send(rank_, Channel::mask_data, kFirstBudgets);
    probe(tiles);
    judge();
    select({.scored = scored(scores_.floats()), .verdicts = at<kernels::Verdict>(verdicts_)});
  }

  [[nodiscard]] MadeMask finish() const override {
    MadeMask made = await_mask();
    for (int head = 0; head < shape_.heads; ++head)
      made.errors.push_back(fetched<kernels::Verdict>(verdicts_)[head].error);
    return made;
  }

 private:
  static constexpr int kMoments = 0, kCovariances = 1, kSamples = 2, kFirstBudgets = 3, kSums = 4,
                       kVerdicts = 5, kExchanges = 6;

  /// SampleSums, with a row for each head.
  struct SumRegions {
    Region values, totals;
  };

  [[nodiscard]] Matrix matrix_in(const Region& region, int rows) const {
    return {at<void>(region), type_, rows, width_};
  }

  [[nodiscard]] Matrix covariance_from(int rank) const {
    return {at<void>(covariances_, rank), type_, shape_.head_size, width_};
  }

  [[nodiscard]] SampleSums sums_in(const SumRegions& regions) const {
    return {{at<void>(regions.values), type_, 0, shape_.head_size}, at<float>(regions.totals)};
  }

  void lay_out_memory() {
    const std::size_t samples = samples_.size();
    const std::size_t token_bytes = width_ * size_of(type_);
    const auto add_sums = [&](int heads) {
      return SumRegions{add_region(heads, samples * kBudgets * shape_.head_size * size_of(type_)),
                        add_region(heads, samples * SampleSums::kTotals * sizeof(float))};
    };
    verdicts_ = add_region(shape_.heads, sizeof(kernels::Verdict));
    end_result();
    for (Region* moment : {&mean_keys_, &key_variances_, &mean_values_})
      *moment = add_region(blocks_, token_bytes);
    covariances_ = add_region(ranks_, shape_.head_size * token_bytes);
    const Region summed = ranks_ == 1 ? covariances_ : add_region(shape_.head_size, token_bytes);
    shifts_ = add_region(count_of(samples_), token_bytes);
    queries_ = add_region(count_of(samples_), token_bytes);
    first_budgets_ = add_region(count_of(samples_), std::size_t{1} * shape_.heads * blocks_);
    own_sums_ = add_sums(shape_.heads);
    judged_sums_ = ranks_ == 1 ? own_sums_ : add_sums(ranks_ * most_judged_);
    allocate_regions();

    moments_ = {matrix_in(mean_keys_, blocks_), matrix_in(key_variances_, blocks_),
                matrix_in(mean_values_, blocks_)};
    own_moments_ = moments_.row_range(first_column_[rank_], own_blocks());
    covariance_ = matrix_in(summed, shape_.head_size);
    covariance_parts_ =
        device_.tensor(DType::f32, kernels::MeasureCovariance::kParts * covariance_.rows, width_);
    summaries_ = {nullptr, shape_.heads, shape_.head_size, blocks_};
    arranged_ = device_.tensor(DType::f32, shape_.heads, summaries_.floats_of_head());
    summaries_.data = arranged_.floats();
    scores_ = device_.tensor(DType::f32, own_blocks(), std::int64_t{shape_.heads} * blocks_);
  }

  /// Calls visit(Copy) for the sums that `from` has of the heads that `to` judges.
  void for_sums(int from, int to, const auto& visit) const {
    for (const auto part : {&SumRegions::values, &SumRegions::totals}) {
      const std::size_t bytes = (own_sums_.*part).row_bytes;
      visit(Copy{from, to, (own_sums_.*part).offset + first_head_[to] * bytes,
                 (judged_sums_.*part).offset + bytes * from * most_judged_,
                 (first_head_[to + 1] - first_head_[to]) * bytes});
    }
  }

  void list_exchanges() {
    for (const Region& moment : {mean_keys_, key_variances_, mean_values_})
      add_gather(kMoments, moment, first_column_);
    std::vector<int> one_each(ranks_ + 1);
    std::iota(one_each.begin(), one_each.end(), 0);
    add_gather(kCovariances, covariances_, one_each);
    add_gather(kSamples, queries_, first_sample_);
    add_gather(kFirstBudgets, first_budgets_, first_sample_);
    for (int from = 0; from < ranks_; ++from) {
      for (int to = 0; to < ranks_; ++to) {
        if (to != from) for_sums(from, to, [&](const Copy& copy) { exchanges_[kSums].add(copy); });
      }
    }
    add_gather(kVerdicts, verdicts_, first_head_);
  }

  void list_rows(const Place& place) {
    std::vector<int> blocks;
    for (int block = 0; block < blocks_; ++block) {
      if (place.home[block] == rank_) blocks.push_back(block);
    }
    std::vector<int> places;
    std::vector<int> rows;
    for (const auto [block, row] : own_samples()) {
      places.push_back(place_of(block));
      for (const int tile : place.layout.query_tiles[place_of(block)])
        rows.push_back(tile * shape_.block_size + row);
    }
    own_blocks_ = device_.upload_table(blocks);
    all_lengths_ = device_.upload_table(place.block_lengths);
    sample_places_ = device_.upload_table(places);
    sample_rows_ = device_.upload_table(rows);
  }

  /// The first of the heads that are probed together with this one.
  [[nodiscard]] int batch_start(int head) const {
    const int start = head >= first_head_[rank_ + 1] ? first_head_[rank_ + 1]
                      : head >= first_head_[rank_]   ? first_head_[rank_]
                                                     : 0;
    return head - (head - start) % heads_at_once_;
  }

  /// A probe is a head's samples against one block. The first spare tiles hold the samples, and the
  /// others the results of a few heads at a time.
  void list_probes() {
    std::vector<kernels::AttentionTask> tasks;
    for (int head = 0; head < shape_.heads; ++head) {
      for (int block = 0; block < own_blocks(); ++block) {
        tasks.push_back(
            {.query_tile = head,
             .head = head,
             .mask_row = block,
             .filter_row = block,
             .result_tile = shape_.heads + (head - batch_start(head)) * own_blocks() + block});
      }
    }
    Table<std::uint64_t> diagonal(own_blocks(), ceil_div(own_blocks(), 64));
    for (int block = 0; block < own_blocks(); ++block) set_bit(diagonal[block], block);
    std::vector<std::int32_t> sample_tiles(shape_.heads);
    std::iota(sample_tiles.begin(), sample_tiles.end(), 0);
    probes_ = device_.upload_table(tasks);
    diagonal_ = device_.upload_table(diagonal.values());
    sample_tiles_ = device_.upload_table(sample_tiles);
  }

  void probe(const RankTiles& tiles) {
    receive_late(kSamples);
    kernels::TileArray spare = tiles.from(tiles.first_spare);
    if (tiles.int8_inputs != nullptr) spare.int8_inputs = spare.data;
    const Matrix queries = matrix_in(queries_, count_of(samples_));
    TilePacker{device_, {spare}, shape_.heads, sample_tiles_.as<std::int32_t>()}.pack(
        kernels::TileRole::query, {queries});
    const Matrix shifts = matrix_in(shifts_, count_of(samples_));
    device_.kernels().matmul({.input = queries.column_range(0, shape_.head_size),
                              .weight = covariance_.column_range(0, shape_.head_size),
                              .output = shifts.column_range(0, shape_.head_size),
                              .scale = 1 / std::sqrt(static_cast<float>(shape_.head_size)),
                              .repeats = shape_.heads});
    // The heads that this rank judges come last, while the others' sums travel.
    probe_heads(tiles, spare, 0, first_head_[rank_]);
    probe_heads(tiles, spare, first_head_[rank_ + 1], shape_.heads);
    transport_.send(rank_, Channel::mask_data, kSums);
    probe_heads(tiles, spare, first_head_[rank_], first_head_[rank_ + 1]);
  }

  void probe_heads(const RankTiles& tiles, const kernels::TileArray& spare, int begin, int end) {
    for (int first = begin; first < end; first += heads_at_once_) {
      const int heads = std::min(heads_at_once_, end - first);
      device_.kernels().attend(
          {.tiles = spare,
           .key_tiles = tiles.int8_inputs != nullptr ? tiles.int8_inputs : tiles.data,
           .tasks = probes_.as<kernels::AttentionTask>() + std::ptrdiff_t{first} * own_blocks(),
           .task_count = heads * own_blocks(),
           .keys = keys_.as<kernels::KeyBlock>(),
           .key_blocks = own_blocks(),
           .mask = diagonal_.as<std::uint64_t>(),
           .filters = diagonal_.as<std::uint64_t>(),
           .row_words = ceil_div(own_blocks(), 64)});
      transport_.receive(rank_, Channel::mask_data, kFirstBudgets);
      device_.kernels().launch(kernels::SumSamples{
          .probes = spare.from(shape_.heads),
          .first_head = first,
          .head_count = heads,
          .samples = matrix_in(queries_, count_of(samples_)),
          .shifts = matrix_in(shifts_, count_of(samples_)),
          .moments = own_moments_,
          .lengths = block_lengths_.as<std::int32_t>(),
          .first_budgets = at<std::uint8_t>(first_budgets_) + first_column_[rank_],
          .blocks = blocks_,
          .sums = sums_in(own_sums_)});
    }
  }

  void judge() {
    for_sums(rank_, rank_, [&](const Copy& own) {
      if (own.source != own.destination && own.bytes > 0)
        device_.copy(at<void>({own.destination}), at<void>({own.source}), own.bytes, Lane::compute);
    });
    receive_late(kSums);
    device_.kernels().launch(
        kernels::ChooseBudgets{.sums = sums_in(judged_sums_),
                               .parts = ranks_,
                               .part_stride = most_judged_,
                               .heads = first_head_[rank_ + 1] - first_head_[rank_],
                               .samples = count_of(samples_),
                               .budgets = budgets_,
                               .limit = limit_,
                               .verdicts = at<kernels::Verdict>(verdicts_, first_head_[rank_])});
    exchange(kVerdicts);
  }

  DType type_;
  std::int64_t width_;
  int ranks_;
  int most_judged_;
  int heads_at_once_;
  std::vector<int> first_head_;  ///< [rank], and the end: those that it judges.
  kernels::Budgets budgets_{};
  float limit_ = 0;
  float covariance_scale_ = 0;

  Region verdicts_, mean_keys_, key_variances_, mean_values_, covariances_, queries_, shifts_,
      first_budgets_;
  SumRegions own_sums_;
  SumRegions judged_sums_;  ///< [rank][judged head]
  kernels::Moments moments_;
  Matrix covariance_;
  Tensor covariance_parts_, arranged_, scores_;
  Buffer own_blocks_, all_lengths_, sample_places_, sample_rows_, probes_, diagonal_, sample_tiles_;
};

}  // namespace

std::unique_ptr<MaskMaker> make_guarded_mask_maker(const MaskMaker::Place& place,
                                                   int condition_blocks) {
  return std::make_unique<GuardedMaskMaker>(place, condition_blocks);
}

}  // namespace sparsp
