#include "models/layers/token_state.hpp"

namespace sparsp {

Matrix GatedMlp::expand(const Context& context, const LinearInput& input,
                        const Matrix& work) const {
  const std::int64_t rows = work.rows / 2;
  const Matrix gates = gate.apply(context, input, work.row_range(0, rows));
  context.device.kernels().elementwise({kernels::Operation::silu, gates, {}, gates});
  context.device.kernels().elementwise({kernels::Operation::multiply, gates,
                                        value.apply(context, input, work.row_range(rows, rows)),
                                        gates});
  return gates;
}

TokenState::TokenState(const Context& context, const RankTokens& tokens, std::int64_t width,
                       const Layout& layout)
    : context_(context),
      device_(context.device),
      tokens_(tokens),
      layout_(layout),
      first_text_row_(tokens.first_row_of(StreamKind::text)),
      set_count_(layout.own_sets > 0                ? layout.own_sets
                 : layout.sets == Sets::by_timestep ? tokens.sequence.timestep_count()
                                                    : 2),
      attention_width_(layout.attention_width > 0 ? layout.attention_width : width),
      state_(device_.tensor(layout.type, std::ssize(tokens.tokens), width)),
      attended_(device_.tensor(
          layout.type, is_int8() || layout.keeps_normed ? state_.rows : tokens.rows_with_guests(),
          attention_width_)),
      update_(device_.tensor(layout.type, std::min(state_.rows, tokens.piece_rows), width)),
      wide_(device_.tensor(layout.type, update_.rows, std::max(3 * width, layout.hidden_width))),
      modulations_(device_.zeros(DType::f32,
                                 set_count_ * layout.modulations * layout.modulation_rows, width)),
      ones_(device_.upload(std::vector(width, 1.0F), width, DType::f32)) {
  if (is_int8()) {
    int8_normed_ = Int8Buffer(device_, tokens.rows_with_guests(), width);
    int8_hidden_ = Int8Buffer(device_, update_.rows, std::max(width, layout.hidden_width));
  } else if (layout.keeps_normed) {
    own_normed_ = device_.tensor(layout.type, tokens.rows_with_guests(), width);
  }
  std::vector<std::uint8_t> sets;
  for (const int token : tokens.tokens) {
    const int of_kind = std::ssize(sets) >= first_text_row_ ? 1 : 0;
    sets.push_back(layout.own_sets > 0                ? layout.set_of(token)
                   : layout.sets == Sets::by_timestep ? tokens.timestep_of(token)
                                                      : of_kind);
  }
  if (std::ranges::any_of(sets, std::identity())) sets_ = device_.upload_table(sets);
}

Rows TokenState::video_part(Rows rows) const {
  Rows video{rows.first, 0};
  while (video.count < rows.count &&
         tokens_.sequence.place_of(tokens_.token_at(rows.first + video.count)).stream.kind !=
             StreamKind::text)
    video.count += tokens_.block_size;
  return video;
}

std::byte* TokenState::input() const {
  return is_int8() ? int8_normed_.data() : static_cast<std::byte*>(normed(all()).exact.data);
}

void TokenState::set_plain_norm(int index, int shift_row, const NormWeights& norm) {
  for (int set = 0; set < set_count_; ++set) {
    device_.copy(modulation(index, set).at(shift_row), norm.bias.data, norm.bias.bytes(),
                 Lane::compute);
    device_.copy(modulation(index, set).at(shift_row + 1), norm.weight.data, norm.weight.bytes(),
                 Lane::compute);
  }
}

void TokenState::add_one(std::initializer_list<int> rows, std::optional<int> index) {
  const std::int64_t width = state_.columns;
  const Matrix sets =
      modulations_.reshaped(set_count_ * layout_.modulations, layout_.modulation_rows * width);
  for (const int row : rows) {
    const Matrix vectors = (index ? sets.row_range(set_count_ * *index, set_count_) : sets)
                               .column_range(row * width, width);
    device_.kernels().elementwise({kernels::Operation::add, vectors, ones_, vectors});
  }
}

void TokenState::fold_norm(int index, int scale_row, const Matrix& weight) {
  add_one({scale_row}, index);
  const Matrix scales{modulation(index, 0).at(scale_row), DType::f32, set_count_, state_.columns,
                      layout_.modulation_rows * state_.columns};
  device_.kernels().elementwise({kernels::Operation::multiply, scales, weight, scales});
}

void TokenState::embed_rows(const Linear& layer, const Matrix& patches, Rows own) {
  own.in_pieces(tokens_.piece_rows, [&](Rows rows) {
    const Matrix rounded = wide_.reshaped(rows.count, patches.columns);
    device_.kernels().elementwise({kernels::Operation::copy, rows.of(patches), {}, rounded});
    layer.apply(context_, rounded, rows.of(state_));
  });
}

void TokenState::embed(const Linear& patch_in, const Matrix& patches, const Matrix& text) {
  embed_rows(patch_in, patches, all());
  for (std::int64_t row = first_text_row_; row < state_.rows; row += tokens_.block_size) {
    const Matrix block =
        text.row_range(tokens_.sequence.place_of(tokens_.tokens[row]).index, tokens_.block_size);
    device_.copy(state_.at(row), block.data, block.bytes(), Lane::compute);
  }
}

void TokenState::add_and_normalize(Rows rows, const Matrix& update, const float* gate,
                                   const float* shift, bool is_last) {
  const kernels::Normalize norm{
      .input = rows.of(state_),
      .output = is_last ? rows.of(last_normed()) : normed(rows).exact,
      .weight = shift + state_.columns,
      .bias = shift,
      .epsilon = layout_.epsilon,
      .subtract_mean = layout_.subtracts_mean,
      .update = update,
      .gate = gate,
      .sets = sets_.size() > 0 ? sets_.as<std::uint8_t>() + rows.first : nullptr,
      .set_stride = layout_.modulation_rows * state_.columns};
  if (is_int8() && !is_last) {
    device_.kernels().launch(kernels::NormalizeInt8{norm, normed(rows).int8});
  } else {
    device_.kernels().normalize(norm);
  }
}

LinearInput TokenState::normed(Rows rows) const {
  if (is_int8())
    return int8_normed_.shaped(tokens_.rows_with_guests(), state_.columns)
        .row_range(rows.first, rows.count);
  return rows.of(own_normed_ ? own_normed_ : attended_);
}

LinearInput TokenState::as_input(const Matrix& values, int first_gelu_column) const {
  if (!is_int8()) return values;
  const kernels::Int8Rows rounded = int8_hidden_.shaped(values.rows, values.columns);
  device_.kernels().launch(kernels::QuantizeRows{values, rounded, first_gelu_column});
  return rounded;
}

// A row's scale needs all of the row, so in 8 bits GELU waits for the kernel that quantises it.
LinearInput TokenState::expand(const Linear& layer, Rows rows, const Matrix& hidden) const {
  const std::int64_t first = hidden.columns - layer.bias.columns;
  layer.apply(context_, normed(rows), hidden.column_range(first, layer.bias.columns), !is_int8());
  return as_input(hidden, static_cast<int>(first));
}

Matrix TokenState::apply(const Mlp& mlp, Rows rows, std::int64_t first) const {
  return mlp.out.apply(context_, expand(mlp.in, rows, hidden(rows, mlp.in.bias.columns)),
                       update_.row_range(first, rows.count));
}

Matrix TokenState::apply(const GatedMlp& mlp, Rows rows) const {
  const Matrix work = wide_.reshaped(2 * rows.count, mlp.gate.outputs());
  if (!is_int8())
    return mlp.out.apply(context_, mlp.expand(context_, normed(rows), work), update(rows));
  const kernels::Int8Rows rounded = int8_hidden_.shaped(rows.count, work.columns);
  device_.kernels().launch(kernels::QuantizeRows{
      .input = mlp.value.apply(context_, normed(rows), work.row_range(0, rows.count)),
      .output = rounded,
      .gates = mlp.gate.apply(context_, normed(rows), work.row_range(rows.count, rows.count))});
  return mlp.out.apply(context_, rounded, update(rows));
}

}  // namespace sparsp
