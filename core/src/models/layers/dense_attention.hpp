#pragma once

#include "device/device.hpp"

namespace sparsp {

/// Attention with heads of any size, by plain products, for the encoders and the VAEs.
class DenseAttention {
 public:
  struct Operands {
    Matrix queries, keys,
        values;     ///< Fewer heads of keys and values each serve several of queries.
    Matrix output;  ///< May be the queries.
    int heads = 1;
    bool is_scaled = true;
    /// If set, fp32 [head or one for all][2n - 1], for n or fewer tokens: what a logit gains, by
    /// how far the key lies after the query, with 0 in the middle.
    Matrix distance_bias{};
  };

  explicit DenseAttention(Device& device) : device_(device) {}

  void attend(const Operands& operands);
  /// The distance bias that hides later keys.
  [[nodiscard]] Tensor causal_bias(std::int64_t tokens) const;

 private:
  Device& device_;
  Buffer logits_, weights_;
};

}  // namespace sparsp
