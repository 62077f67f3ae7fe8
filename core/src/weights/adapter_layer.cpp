#include "weights/adapter_layer.hpp"

#include <algorithm>

#include "support/require.hpp"

namespace sparsp {
namespace {

class ProductReader {
 public:
  using enum AdapterRole;

  ProductReader(const WeightSet& adapter, const AdapterLayer& layer)
      : adapter_(adapter), layer_(layer), unread_(layer.keys) {
    for (const AdapterRole role : {alpha, weight_change, bias_change, modulation_change})
      unread_.erase(role);
  }

  std::optional<LayerChange> read(const AdapterScaling& scaling) {
    if (unread_.empty()) return std::nullopt;
    LayerChange change;
    if (has_any({down, up})) {
      change.delta = product(up, down, mid);
      unread_.erase(up_bias);
    } else if (has_any({hada_w1_a, hada_w1_b, hada_w2_a, hada_w2_b})) {
      change.delta = product(hada_w1_a, hada_w1_b, hada_t1);
      const AdapterMatrix outer = product(hada_w2_a, hada_w2_b, hada_t2);
      require_fit(outer.rows == change.delta.rows && outer.columns == change.delta.columns);
      change.outer = outer;
    } else {
      change.outer = layer_.has(lokr_w1) ? whole(lokr_w1) : product(lokr_w1_a, lokr_w1_b, {});
      change.delta = layer_.has(lokr_w2) ? whole(lokr_w2) : product(lokr_w2_a, lokr_w2_b, lokr_t2);
      change.is_kronecker = true;
    }
    const bool has_rank_in_outer = change.outer && !change.delta.down;
    change.scale =
        scaling.scale_of(layer_, has_rank_in_outer ? change.outer->rank() : change.delta.rank());
    if (has_any({dora_scale, row_magnitudes})) change.magnitudes = magnitudes(change);
    if (!unread_.empty())
      reject("{} cannot be applied whole: \"{:.200}\" does not go with its layer's other keys",
             adapter_.origin(), unread_.begin()->second);
    return change;
  }

 private:
  [[nodiscard]] bool has_any(std::initializer_list<AdapterRole> roles) const {
    return std::ranges::any_of(roles, [&](AdapterRole role) { return layer_.has(role); });
  }

  void require_fit(bool fits) const {
    require(fits, "{} is damaged: the shapes of the tensors of \"{:.200}\" do not fit each other",
            adapter_.origin(), layer_.name);
  }

  const StoredTensor& take(AdapterRole role) {
    if (!layer_.has(role)) {
      const auto& present = unread_.empty() ? layer_.keys : unread_;
      reject("{} is incomplete: a tensor that goes with \"{:.200}\" is missing", adapter_.origin(),
             present.begin()->second);
    }
    unread_.erase(role);
    return adapter_.find(layer_.keys.at(role));
  }

  AdapterMatrix whole(AdapterRole role) {
    const StoredTensor& tensor = take(role);
    require_fit(tensor.shape.size() >= 2);
    return {tensor.shape[0], tensor.row_size(), tensor};
  }

  AdapterMatrix product(AdapterRole left, AdapterRole right, std::optional<AdapterRole> core) {
    AdapterMatrix matrix = whole(left);
    const AdapterMatrix second = whole(right);
    std::int64_t taps = 1;
    if (core && layer_.has(*core)) {
      const AdapterMatrix middle = whole(*core);
      require_fit(middle.rows == second.rows && middle.up.shape[1] == second.rows);
      taps = middle.columns / second.rows;
      matrix.core = middle.up;
      matrix.is_up_transposed = *core != mid;
      if (matrix.is_up_transposed) std::swap(matrix.rows, matrix.columns);
    }
    require_fit(matrix.columns == second.rows);
    matrix.columns = second.columns * taps;
    matrix.down = second.up;
    return matrix;
  }

  /// LyCORIS gives the axis by the shape. PEFT's is always the rows, whatever the shape.
  Magnitudes magnitudes(const LayerChange& change) {
    const bool may_be_by_column = layer_.has(dora_scale);
    const StoredTensor& lengths = take(may_be_by_column ? dora_scale : row_magnitudes);
    const std::int64_t count = element_count(lengths.shape);
    const bool is_across = lengths.shape.size() > 1 && lengths.shape[0] == 1;
    const bool is_by_row = !may_be_by_column || (!is_across && count == change.rows());
    const bool has_taps = lengths.shape.size() > 2;
    require_fit(is_by_row  ? count == change.rows()
                : has_taps ? change.columns() % count == 0
                           : count == change.columns());
    return {lengths, is_by_row};
  }

  const WeightSet& adapter_;
  const AdapterLayer& layer_;
  std::map<AdapterRole, std::string> unread_;
};

}  // namespace

std::optional<LayerChange> read_product(const WeightSet& adapter, const AdapterLayer& layer,
                                        const AdapterScaling& scaling) {
  return ProductReader(adapter, layer).read(scaling);
}

}  // namespace sparsp
