#include "models/layers/token_state.hpp"

namespace sparsp {

TokenState::TokenState(Device& device, const RankTokens& tokens, std::int64_t width,
                       const Layout& layout)
    : device_(device),
      tokens_(tokens),
      layout_(layout),
      first_text_row_(tokens.first_text_row()),
      state_(device.tensor(layout.type, std::ssize(tokens.tokens), width)),
      attended_(device.tensor(layout.type, state_.rows, width)),
      update_(device.tensor(layout.type, std::min(state_.rows, tokens.piece_rows), width)),
      wide_(device.tensor(layout.type, update_.rows, std::max(3 * width, layout.hidden_width))),
      modulations_(device.zeros(
          DType::f32, std::int64_t{2} * layout.modulations * layout.modulation_rows, width)),
      ones_(device.upload(std::vector(width, 1.0F), width, DType::f32)) {
  if (layout.keeps_normed || layout.gemm_type != layout.type)
    own_normed_ = device.tensor(layout.gemm_type, state_.rows, width);
  std::vector<std::uint8_t> sets;
  for (const int token : tokens.tokens) {
    const bool is_clean = tokens.first_frame_is_clean && token < tokens.grid[1] * tokens.grid[2];
    sets.push_back(is_clean || std::ssize(sets) >= first_text_row_ ? 1 : 0);
  }
  if (std::ranges::count(sets, 1) > 0) sets_ = device.upload_table(sets);
}

void TokenState::set_plain_norm(int index, int shift_row, const NormWeights& norm) {
  for (const int set : {0, 1}) {
    device_.copy(modulation(index, set).at(shift_row), norm.bias.data, norm.bias.bytes(),
                 Lane::compute);
    device_.copy(modulation(index, set).at(shift_row + 1), norm.weight.data, norm.weight.bytes(),
                 Lane::compute);
  }
}

void TokenState::add_one(std::initializer_list<int> rows, std::optional<int> index) {
  const std::int64_t width = state_.columns;
  const Matrix sets =
      modulations_.reshaped(std::int64_t{2} * layout_.modulations, layout_.modulation_rows * width);
  for (const int row : rows) {
    const Matrix vectors = (index ? sets.row_range(std::int64_t{2} * *index, 2) : sets)
                               .column_range(row * width, width);
    device_.kernels().elementwise({kernels::Operation::add, vectors, ones_, vectors});
  }
}

void TokenState::embed(const Linear& patch_in, const Matrix& patches, const Matrix& text) {
  all().in_pieces(tokens_.piece_rows, [&](Rows rows) {
    const Matrix rounded = wide_.reshaped(rows.count, patches.columns);
    device_.kernels().elementwise({kernels::Operation::copy, rows.of(patches), {}, rounded});
    patch_in.apply(device_, rounded, rows.of(state_));
  });
  for (std::int64_t row = first_text_row_; row < state_.rows; row += tokens_.block_size) {
    const Matrix block =
        text.row_range(tokens_.tokens[row] - volume_of(tokens_.grid), tokens_.block_size);
    device_.copy(state_.at(row), block.data, block.bytes(), Lane::compute);
  }
}

void TokenState::add_and_normalize(Rows rows, const Matrix& update, const float* gate,
                                   const float* shift, bool is_last) {
  device_.kernels().normalize({rows.of(state_), is_last ? rows.of(attended_) : normed(rows),
                               shift + state_.columns, shift, layout_.epsilon, true, false, update,
                               gate,
                               sets_.size() > 0 ? sets_.as<std::uint8_t>() + rows.first : nullptr,
                               layout_.modulation_rows * state_.columns});
}

Matrix TokenState::attended_for_product(Rows rows) const {
  if (layout_.gemm_type == layout_.type) return rows.of(attended_);
  const Matrix narrow = hidden(rows, state_.columns);
  device_.kernels().elementwise({kernels::Operation::copy, rows.of(attended_), {}, narrow});
  return narrow;
}

Matrix TokenState::apply(const Mlp& mlp, Rows rows, std::int64_t first) const {
  const Matrix inner = mlp.in.apply(device_, normed(rows), hidden(rows, mlp.in.bias.columns), true);
  return mlp.out.apply(device_, inner, update_.row_range(first, rows.count));
}

}  // namespace sparsp
