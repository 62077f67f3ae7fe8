#pragma once

#include "models/architecture.hpp"
#include "models/layers/linear.hpp"

namespace sparsp {

/// What a block's attention and MLP are made of, in every family.
struct Projections {
  /// Stored under "NAME.to_q" and so on. Keys and values may take another type than the rest.
  Projections(WeightLoader& loader, const std::string& name, std::int64_t width, DType query_type,
              DType key_type)
      : query(loader, name + ".to_q", {width, width}, query_type, loader.type()),
        key(loader, name + ".to_k", {width, width}, key_type, loader.type()),
        value(loader, name + ".to_v", {width, width}, key_type, loader.type()) {}

  Linear query, key, value;
};

struct Mlp {
  Mlp(WeightLoader& loader, const std::string& name, const TransformerSizes& sizes, DType type)
      : in(loader, name + ".net.0.proj", {sizes.mlp_width, sizes.width()}, type, loader.type()),
        out(loader, name + ".net.2", {sizes.width(), sizes.mlp_width}, type, loader.type()) {}

  Linear in, out;
};

/// SwiGLU.
struct GatedMlp {
  /// Returns what `out` takes, in the first half of `work`, which has twice the input's rows.
  [[nodiscard]] Matrix expand(const Context& context, const LinearInput& input,
                              const Matrix& work) const;

  Linear gate, value, out;
};

/// The order of a modulation's vectors. Scales are kept with the 1 of "1 + scale" added.
enum ModulationRow : std::uint8_t { kShift, kScale, kGate, kMlpShift, kMlpScale, kMlpGate };

/// One rank's tokens on their way through a transformer, and the vectors that modulate them.
class TokenState {
 public:
  /// What decides which set of a modulation's vectors a token takes.
  enum class Sets : std::uint8_t { by_timestep, video_and_text };

  struct Layout {
    DType type = DType::f32;
    DType gemm_type = DType::f32;
    std::int64_t hidden_width = 0;  ///< The most that hidden() is asked for.
    Sets sets = Sets::by_timestep;
    int modulations = 0;
    int modulation_rows = 6;
    float epsilon = 0;
    bool keeps_normed = false;         ///< Otherwise attention's output may replace it.
    std::int64_t attention_width = 0;  ///< If it is not the tokens'. Then `keeps_normed` is set.
    bool subtracts_mean = true;        ///< Otherwise its norms are RMS norms.
    /// If above 0, these two take the place of `sets`.
    int own_sets = 0;
    std::function<int(int token)> set_of;
  };

  TokenState(const Context& context, const RankTokens& tokens, std::int64_t width,
             const Layout& layout);

  [[nodiscard]] Rows all() const { return {0, state_.rows}; }
  /// Of rows that have one home.
  [[nodiscard]] Rows video_part(Rows rows) const;

  /// fp32 [modulation_rows, width]
  [[nodiscard]] Matrix modulation(int index, int set) const {
    return modulations_.row_range((set_count_ * index + set) * layout_.modulation_rows,
                                  layout_.modulation_rows);
  }
  /// One vector of the first set.
  [[nodiscard]] const float* vector(int index, int row) const {
    return modulation(index, 0).row_range(row, 1).floats();
  }
  /// Puts a norm that nothing modulates at `shift_row` and the next, in every set.
  void set_plain_norm(int index, int shift_row, const NormWeights& norm);
  /// Adds 1 to these rows of one modulation or of all, in every set.
  void add_one(std::initializer_list<int> rows, std::optional<int> index = {});
  /// Makes a scale of one modulation (1 + scale) * weight, in every set.
  void fold_norm(int index, int scale_row, const Matrix& weight);

  /// Starts a pass. `text` has a row for each text token, padded to whole blocks with finite ones.
  void embed(const Linear& patch_in, const Matrix& patches, const Matrix& text = {});
  /// Then replaces the rows that have another embedding.
  void embed_rows(const Linear& layer, const Matrix& patches, Rows own);
  /// Adds the update times `gate`, if set, and then normalises into normed(), or else last_normed()
  /// after the last block. `shift` is a vector of a modulation whose scale follows it.
  void add_and_normalize(Rows rows, const Matrix& update, const float* gate, const float* shift,
                         bool is_last = false);

  /// What the blocks' linear layers read.
  [[nodiscard]] LinearInput normed(Rows rows) const;
  /// As LayerWork::input.
  [[nodiscard]] std::byte* input() const;
  [[nodiscard]] Matrix attended() const { return all().of(attended_); }
  [[nodiscard]] Matrix last_normed() const { return attended().column_range(0, state_.columns); }
  [[nodiscard]] const Matrix& residual() const { return state_; }

  // The rest take one piece of rows, and reuse their memory for the next.
  [[nodiscard]] Matrix update(Rows rows) const { return update_.row_range(0, rows.count); }
  /// These two share their memory. The first is room for queries, keys and values, and for a
  /// fourth such part if `hidden_width` is as large.
  [[nodiscard]] Matrix third(int index, Rows rows) const {
    return wide_.reshaped(3 * rows.count, attention_width_)
        .row_range(index * rows.count, rows.count);
  }
  [[nodiscard]] Matrix hidden(Rows rows, std::int64_t width) const {
    return wide_.reshaped(rows.count, width);
  }
  /// Attention's output, as a linear layer takes it.
  [[nodiscard]] LinearInput attended_input(Rows rows) const {
    return as_input(rows.of(attended_), INT32_MAX);
  }
  /// Writes GELU of the layer's output into the last columns of `hidden`, and returns all of that
  /// as the next layer takes it.
  [[nodiscard]] LinearInput expand(const Linear& layer, Rows rows, const Matrix& hidden) const;

  /// As LayerWork::values.
  [[nodiscard]] Matrix project_values(const Linear& value, Rows rows, std::int64_t first,
                                      std::int64_t count) const {
    return value.apply_rows(context_, normed(rows), third(2, rows).column_range(first, count),
                            first);
  }
  /// These two return the update, of which the MLP writes the rows from `first` on.
  [[nodiscard]] Matrix project_out(const Linear& out, Rows rows) const {
    return out.apply(context_, attended_input(rows), update(rows));
  }
  // NOLINTNEXTLINE(modernize-use-nodiscard): two calls may fill one update
  Matrix apply(const Mlp& mlp, Rows rows, std::int64_t first = 0) const;
  [[nodiscard]] Matrix apply(const GatedMlp& mlp, Rows rows) const;

 private:
  [[nodiscard]] bool is_int8() const { return layout_.gemm_type == DType::i8; }
  [[nodiscard]] LinearInput as_input(const Matrix& values, int first_gelu_column) const;

  Context context_;
  Device& device_;
  RankTokens tokens_;
  Layout layout_;
  std::int64_t first_text_row_;
  std::int64_t set_count_;
  std::int64_t attention_width_;
  Tensor state_, attended_, update_, wide_, own_normed_, modulations_, ones_;
  Int8Buffer int8_normed_, int8_hidden_;
  Buffer sets_;
};

}  // namespace sparsp
