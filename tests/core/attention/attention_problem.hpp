#pragma once

#include <numeric>

#include "attention/distributed_attention.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/masks.hpp"
#include "transfer/copy_transport.hpp"

namespace sparsp::testing {

/// Queries, keys and values as [blocks * block_size][heads * head_size], and plain fp64 attention.
struct AttentionProblem {
  AttentionShape shape;
  std::vector<int> lengths;
  std::vector<float> queries, keys, values;

  [[nodiscard]] std::int64_t width() const { return std::int64_t{shape.heads} * shape.head_size; }
  [[nodiscard]] std::int64_t block_values() const { return width() * shape.block_size; }
  [[nodiscard]] std::int64_t at(int head, int block, int row) const {
    return block * block_values() + row * width() + std::int64_t{head} * shape.head_size;
  }

  [[nodiscard]] double logit(std::int64_t query, std::int64_t key) const {
    double sum = 0;
    for (int c = 0; c < shape.head_size; ++c) sum += double{queries[query + c]} * keys[key + c];
    return sum / std::sqrt(shape.head_size);
  }

  [[nodiscard]] std::vector<double> attend(const BlockMask& mask) const {
    std::vector<double> output(queries.size());
#pragma omp parallel for schedule(dynamic)
    for (int task = 0; task < shape.heads * mask.blocks(); ++task) {
      const int head = task / mask.blocks();
      const int block = task % mask.blocks();
      std::vector<std::int64_t> seen;
      for (int key = 0; key < mask.blocks(); ++key) {
        for (int row = 0; row < lengths[key] && mask.keeps(head, block, key); ++row)
          seen.push_back(at(head, key, row));
      }
      for (int row = 0; row < shape.block_size && !seen.empty(); ++row)
        attend_row(at(head, block, row), seen, output);
    }
    return output;
  }

  void attend_row(std::int64_t query, const std::vector<std::int64_t>& seen,
                  std::vector<double>& output) const {
    std::vector<double> weights(seen.size());
    std::ranges::transform(seen, weights.begin(),
                           [&](std::int64_t key) { return logit(query, key); });
    const double largest = std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp(weight - largest);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (std::size_t i = 0; i < seen.size(); ++i) {
      const double share = weights[i] / total;
      for (int c = 0; c < shape.head_size; ++c) output[query + c] += share * values[seen[i] + c];
    }
  }
};

/// A problem spread over ranks.
class SpreadProblem {
 public:
  /// The usual pool is small, and its chunks fit no tile, so that every copy crosses their edges.
  SpreadProblem(OpenDevices devices, const AttentionProblem& problem, std::vector<int> home,
                const CopyOptions& routes = {.pool_bytes = 400'000})
      : problem_(problem),
        home_(std::move(home)),
        devices_(std::move(devices)),
        team_(devices_.pointers()),
        transport_(make_copy_transport(team_, routes)),
        ranks_(team_.size()) {
    load(problem);
  }

  /// Takes the values of a problem of the same shape.
  void load(const AttentionProblem& problem) {
    const DType type = problem.shape.element_bytes == 4 ? DType::f32 : DType::bf16;
    team_.run([&](int rank) {
      const auto own_rows = [&](const std::vector<float>& all) {
        std::vector<float> rows;
        for_each_block(rank, [&](std::int64_t first) {
          std::copy_n(&all[first], problem.block_values(), std::back_inserter(rows));
        });
        return team_.device(rank).upload(rows, problem.width(), type);
      };
      ranks_[rank] = {own_rows(problem.queries), own_rows(problem.keys), own_rows(problem.values),
                      own_rows(problem.values)};
    });
  }

  [[nodiscard]] Team& team() { return team_; }
  [[nodiscard]] Transport& transport() const { return *transport_; }

  /// Calls `attend(rank, work, output)` on every rank, and gathers the output.
  std::vector<float> run(const std::function<void(int, const LayerWork&, const Matrix&)>& attend) {
    std::vector<float> output(problem_.queries.size());
    team_.run([&](int rank) {
      const Rank& mine = ranks_[rank];
      attend(rank, LayerWork().take({mine.queries}, {mine.keys}, mine.values), mine.output);
      const std::vector<float> rows = team_.device(rank).download(mine.output);
      auto next = rows.begin();
      for_each_block(rank, [&](std::int64_t first) {
        next = std::ranges::copy_n(next, problem_.block_values(), &output[first]).in;
      });
    });
    return output;
  }

  /// Makes each layer's output the next one's queries.
  [[nodiscard]] LayerWork chained(int rank, LayerWork work) {
    work.finish = [this, rank](Rows rows) {
      team_.device(rank).kernels().elementwise({kernels::Operation::copy,
                                                rows.of(ranks_[rank].output),
                                                {},
                                                rows.of(ranks_[rank].queries)});
    };
    return work;
  }

  [[nodiscard]] Traffic traffic() const {
    Traffic bytes(team_.size());
    for (int i = 0; i < team_.size() * team_.size(); ++i) {
      bytes[i / team_.size()].push_back(
          transport_->bytes_moved(Channel::tiles, i / team_.size(), i % team_.size()));
    }
    return bytes;
  }

 private:
  struct Rank {
    Tensor queries, keys, values, output;
  };

  void for_each_block(int rank, const std::function<void(std::int64_t)>& visit) const {
    for (int block = 0; block < count_of(home_); ++block) {
      if (home_[block] == rank) visit(problem_.at(0, block, 0));
    }
  }

  const AttentionProblem& problem_;
  std::vector<int> home_;
  OpenDevices devices_;
  Team team_;
  std::unique_ptr<Transport> transport_;
  std::vector<Rank> ranks_;
};

/// Ranks on which even a tiny layer is worth a lead.
inline Topology slow_links(int ranks) { return {std::vector<RankSpeed>(ranks, {1e9, 1e8}), {}}; }

class AttentionTest : public OnEveryBackend {
 protected:
  AttentionProblem random_problem(int heads, int head_size, int block_size,
                                  std::vector<int> lengths, float spread = 1) {
    AttentionProblem problem{{heads, head_size, block_size, static_cast<int>(size_of(type()))},
                             std::move(lengths)};
    const std::int64_t count = problem.block_values() * count_of(problem.lengths);
    problem.queries = random(count, spread);
    problem.keys = random(count, spread);
    problem.values = random(count);
    return problem;
  }

  std::vector<int> picks(int count, int least, int most) {
    std::vector<int> values(count);
    for (int& value : values) value = pick(least, most);
    return values;
  }
};

}  // namespace sparsp::testing
