#include "weights/change_loader.hpp"

#include <algorithm>
#include <limits>

#include "support/numbers.hpp"

namespace sparsp {
namespace {

constexpr std::int64_t kRankMultiple = 8;  // for tensor cores

bool is_plain_lora(const TensorChange& change) {
  return change.layer->is_sum() && change.layer->delta.down;
}

/// Writes `factor` times the rows of `from` into a wider matrix, from its column `first` on.
void place_columns(std::span<const float> from, std::int64_t rows, float factor,
                   std::span<float> to, std::int64_t first) {
  const std::int64_t width = std::ssize(from) / rows;
  const std::int64_t stride = std::ssize(to) / rows;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t i = 0; i < width; ++i)
      to[row * stride + first + i] = factor * from[row * width + i];
  }
}

}  // namespace

std::vector<WeightChange> ChangeLoader::load(std::span<const TensorChange> changes,
                                             const Matrix& weight) {
  std::vector<WeightChange> loaded;
  while (!changes.empty()) {
    const std::size_t plain = std::ranges::find_if_not(changes, is_plain_lora) - changes.begin();
    const TensorChange& next = changes.front();
    loaded.push_back(plain > 0 ? load_low_rank_sum(changes.first(plain), weight)
                               : load_delta(next, weight));
    changes = changes.subspan(std::max<std::size_t>(plain, 1));
    const std::optional<Magnitudes>& magnitudes = next.layer->magnitudes;
    if (!magnitudes) continue;
    std::vector<float> gains = dora_gains(*next.layer, *magnitudes);
    if (magnitudes->is_by_row) {
      std::ranges::rotate(gains, gains.begin() + next.first_row);
      gains.resize(weight.rows);
    }
    (magnitudes->is_by_row ? loaded.back().row_gains : loaded.back().column_gains) =
        device_.upload(gains, std::ssize(gains), DType::f32);
  }
  return loaded;
}

void ChangeLoader::merge(std::span<const TensorChange> changes, const Matrix& weight) {
  if (changes.empty()) return;
  const std::vector<WeightChange> loaded = load(changes, weight);
  const std::size_t bytes = work_bytes_of(loaded, weight.rows);
  const Buffer work = bytes > 0 ? device_.allocate(bytes) : Buffer();
  apply_changes(device_, loaded, weight, 0, work.data());
  device_.synchronize();
}

WeightChange ChangeLoader::load_low_rank_sum(std::span<const TensorChange> changes,
                                             const Matrix& weight) {
  std::int64_t rank = 0;
  for (const TensorChange& change : changes) rank += change.layer->delta.rank();
  rank = round_up(rank, kRankMultiple);
  const auto write_up = [&](std::span<float> up) {
    std::int64_t first = 0;
    for (const auto& [layer, first_row] : changes) {
      place_columns(layer->delta.up_rows(first_row, weight.rows), weight.rows, layer->factor(), up,
                    first);
      first += layer->delta.rank();
    }
  };
  const auto write_down = [&](std::span<float> down) {
    auto next = down.begin();
    for (const TensorChange& change : changes)
      next = std::ranges::copy(change.layer->delta.down_rows(), next).out;
  };
  return {.delta = {device_.made(weight.type, weight.rows, rank, write_up),
                    device_.made(weight.type, rank, weight.columns, write_down)},
          .is_low_rank_sum = true};
}

WeightChange ChangeLoader::load_delta(const TensorChange& change, const Matrix& weight) {
  const LayerChange& layer = *change.layer;
  const auto load_factor = [&](const AdapterMatrix& matrix) {
    return layer.is_kronecker ? load_rows(matrix, weight.type, 0, matrix.rows)
                              : load_rows(matrix, weight.type, change.first_row, weight.rows);
  };
  WeightChange loaded{.delta = load_factor(layer.delta),
                      .is_kronecker = layer.is_kronecker,
                      .first_row = change.first_row,
                      .scale = static_cast<float>(layer.scale),
                      .strength = static_cast<float>(layer.strength)};
  if (layer.outer) loaded.outer = load_factor(*layer.outer);
  return loaded;
}

FactoredMatrix ChangeLoader::load_rows(const AdapterMatrix& matrix, DType type, std::int64_t first,
                                       std::int64_t count) {
  const std::int64_t rank = round_up(matrix.rank(), kRankMultiple);
  FactoredMatrix loaded{device_.made(
      type, count, matrix.down ? rank : matrix.columns,
      [&](std::span<float> up) { place_columns(matrix.up_rows(first, count), count, 1, up, 0); })};
  if (!matrix.down) return loaded;
  loaded.down = device_.made(type, rank, matrix.columns, [&](std::span<float> down) {
    std::ranges::copy(matrix.down_rows(), down.begin());
  });
  return loaded;
}

// A column runs through all the tensors of a fused layer, so they are measured together.
const std::vector<float>& ChangeLoader::dora_gains(const LayerChange& layer,
                                                   const Magnitudes& magnitudes) {
  if (const auto known = gains_.find(&layer); known != gains_.end()) return known->second;
  const std::int64_t count = magnitudes.is_by_row ? layer.rows() : layer.columns();
  const std::vector<float> lengths = magnitudes.lengths.floats();
  const std::int64_t taps = count / std::ssize(lengths);  // a convolution's, for one input channel
  std::vector<double> squares(lengths.size());
  for (const std::string& name : layer.tensors) {
    const StoredTensor& source = weights_.find(name);
    const Matrix exact{nullptr, DType::f32, source.shape[0], source.row_size()};
    const auto changes = weights_.changes_to(name);
    const auto own = std::ranges::find(
        changes, &layer, [](const TensorChange& change) { return change.layer.get(); });
    std::vector<WeightChange> so_far = load({changes.begin(), own}, exact);
    so_far.emplace_back(load_delta(*own, exact)).strength = 1;
    const std::vector<float> part = squared_norms(source, so_far, magnitudes.is_by_row);
    const std::int64_t first = magnitudes.is_by_row ? own->first_row : 0;
    for (std::int64_t i = 0; i < std::ssize(part); ++i)
      squares[(first + i) % count / taps] += part[i];
  }
  std::vector<float> gains(count);
  for (std::int64_t i = 0; i < count; ++i) {
    gains[i] = lengths[i / taps] / (static_cast<float>(std::sqrt(squares[i / taps])) +
                                    std::numeric_limits<float>::epsilon());
  }
  return gains_[&layer] = std::move(gains);
}

// A few rows at a time, so that this takes next to none of the card's memory.
std::vector<float> ChangeLoader::squared_norms(const StoredTensor& source,
                                               std::span<const WeightChange> changes, bool by_row) {
  constexpr std::int64_t kValuesAtOnce = std::int64_t{1} << 22U;
  const std::int64_t rows = source.shape[0];
  const std::int64_t columns = source.row_size();
  const std::int64_t at_once =
      std::min(rows, round_up(ceil_div(kValuesAtOnce, columns), kRankMultiple));
  const Tensor values = device_.tensor(DType::f32, at_once, columns);
  const Buffer work = device_.allocate(work_bytes_of(changes, at_once));
  const Tensor ones = device_.made(DType::f32, 1, std::max(at_once, columns),
                                   [](std::span<float> row) { std::ranges::fill(row, 1); });
  const Tensor sums = device_.zeros(DType::f32, 1, by_row ? rows : columns);
  for (std::int64_t first = 0; first < rows; first += at_once) {
    const Matrix part = values.row_range(0, std::min(at_once, rows - first));
    uploader_.read_into(source, part, first * columns);
    apply_changes(device_, changes, part, first, work.data());
    device_.kernels().elementwise({kernels::Operation::multiply, part, part, part});
    device_.kernels().matmul(
        {.input = ones.reshaped(1, by_row ? columns : part.rows),
         .weight = part,
         .output =
             by_row ? sums.column_range(first, part.rows).reshaped(1, part.rows) : Matrix(sums),
         .accumulate = true,
         .weight_is_transposed = !by_row});
  }
  return device_.download(sums);
}

}  // namespace sparsp
