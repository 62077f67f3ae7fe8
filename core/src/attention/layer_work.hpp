#pragma once

#include <algorithm>
#include <functional>

#include "device/device.hpp"

namespace sparsp {

/// Whole blocks of a rank's tokens.
struct Rows {
  std::int64_t first = 0;
  std::int64_t count = 0;

  [[nodiscard]] Matrix of(const Matrix& matrix) const { return matrix.row_range(first, count); }

  /// Calls visit(Rows) for pieces of at most `most` rows, and never for none.
  void in_pieces(std::int64_t most, const auto& visit) const {
    for (std::int64_t done = 0; done < count; done += most)
      visit(Rows{first + done, std::min(most, count - done)});
  }
};

constexpr std::int64_t kAllRows = INT32_MAX;

/// Rows of Q, K or V for all heads, and what is done to them on the way into tiles.
struct HeadRows {
  Matrix rows;
  kernels::HeadNorm norm{};
  Matrix rotation{};  ///< If set, [row][head_size / 2][cosine, sine].
  /// If set, the norm's weight for the blocks from `first_text_row` on.
  const float* text_norm_weight = nullptr;
  std::int64_t first_text_row = 0;
  int pair_distance = 0;  ///< As in kernels::PackTiles.

  [[nodiscard]] HeadRows part(Rows range) const {
    return {range.of(rows),
            norm,
            rotation ? range.of(rotation) : Matrix(),
            text_norm_weight,
            first_text_row - range.first,
            pair_distance};
  }
};

/// A layer's work around self-attention. Each function queues its part when called, so that
/// attention can choose what to overlap with its transfers.
struct LayerWork {
  /// The three results must not share memory, and last until other rows are asked for.
  /// An empty function means: already in its tiles.
  std::function<HeadRows(Rows)> queries;
  std::function<HeadRows(Rows)> keys;
  /// Returns these columns of the values, which need no norm and no rotation.
  std::function<Matrix(Rows, std::int64_t first, std::int64_t count)> values;
  /// Takes these rows from attention's output to the next layer's input. It may be called as late
  /// as the next layer's attention, so it must own what it needs.
  std::function<void(Rows)> finish = [](Rows) {};
  /// For Strategy::gather: what `keys` and `values` read. The rank's own rows come first, then its
  /// guests', and in 8 bits then a scale for each row. `finish` writes the next layer's there.
  std::byte* input = nullptr;
  bool has_next_layer = false;
  Matrix output{};                     ///< Receives attention's result.
  Matrix state{};                      ///< The residual stream, which `finish` adds to.
  std::int64_t piece_rows = kAllRows;  ///< The most that any of the four is given. Whole blocks.
  /// Called once the inputs are on their way and the layer before is finished, which is when the
  /// link has time for other traffic.
  std::function<void()> on_link_idle = [] {};

  /// For queries, keys and values that are there already.
  LayerWork& take(const HeadRows& all_queries, const HeadRows& all_keys, const Matrix& all_values) {
    queries = std::bind_front(&HeadRows::part, all_queries);
    keys = std::bind_front(&HeadRows::part, all_keys);
    values = [all_values](Rows rows, std::int64_t first, std::int64_t count) {
      return rows.of(all_values).column_range(first, count);
    };
    return *this;
  }
};

}  // namespace sparsp
