#pragma once

#include <span>
#include <vector>

namespace sparsp {

/// A two-dimensional array in one allocation: `table[row][column]`.
template <typename Value>
class Table {
 public:
  Table() = default;
  Table(std::size_t rows, std::size_t columns, const Value& fill = {})
      : columns_(columns), values_(rows * columns, fill) {}

  std::span<Value> operator[](std::size_t row) {
    return {values_.data() + row * columns_, columns_};
  }
  std::span<const Value> operator[](std::size_t row) const {
    return {values_.data() + row * columns_, columns_};
  }

  [[nodiscard]] std::span<const Value> values() const { return values_; }
  bool operator==(const Table&) const = default;

 private:
  std::size_t columns_ = 0;
  std::vector<Value> values_;
};

}  // namespace sparsp
