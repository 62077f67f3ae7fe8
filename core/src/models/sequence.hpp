#pragma once

#include <optional>
#include <span>
#include <vector>

#include "attention/layer_work.hpp"
#include "support/axes.hpp"

namespace sparsp {

enum class StreamKind : std::uint8_t { video, audio, text };

/// Tokens of one kind.
struct TokenStream {
  StreamKind kind = StreamKind::video;
  Axes grid{};                 ///< Frames, rows and columns. Text is one row, and sound two.
  std::optional<Axes> origin;  ///< The position of its first token, if its tokens have positions.
  /// [frame]: which of a pass's timesteps it is at. If empty, the first.
  std::vector<int> timesteps;
  /// A token's values in what a pass takes and gives. Text has none: it is in the Conditioning.
  int input_width = 0;
  int output_width = 0;
};

/// All that self-attention sees. The sparsity pattern covers the first stream. The others follow in
/// blocks of their own, and are dense. Tokens are numbered on from stream to stream, and a pass's
/// input and output hold their values in that order.
struct Sequence {
  struct Place {
    const TokenStream& stream;
    int index;  ///< Within the stream.
    std::size_t input_offset;
    std::size_t output_offset;
  };

  [[nodiscard]] Place place_of(int token) const;
  [[nodiscard]] std::size_t output_size() const;
  [[nodiscard]] int timestep_count() const;
  /// Along each axis, one more than the highest position.
  [[nodiscard]] Axes extent() const;

  std::vector<TokenStream> streams;
};

/// The tokens that one rank holds, in whole blocks, stream by stream.
struct RankTokens {
  const Sequence& sequence;
  int block_size = 0;
  std::span<const int> tokens;         ///< [row], or -1 for a row that only fills its block.
  std::int64_t piece_rows = kAllRows;  ///< As in LayerWork.
  /// Likewise: other ranks' tokens, whose keys and values it projects. Their rows follow its own.
  std::span<const int> guests;

  [[nodiscard]] std::int64_t rows_with_guests() const {
    return std::ssize(tokens) + std::ssize(guests);
  }
  [[nodiscard]] int token_at(std::int64_t row) const {
    return row < std::ssize(tokens) ? tokens[row] : guests[row - std::ssize(tokens)];
  }

  /// The number of rows, if it has no such token.
  [[nodiscard]] std::int64_t first_row_of(StreamKind kind) const;
  [[nodiscard]] std::optional<Axes> position_of(int token) const;
  [[nodiscard]] int timestep_of(int token) const;
};

}  // namespace sparsp
