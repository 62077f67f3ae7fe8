#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "sparsp/abi.hpp"

namespace sparsp {

/// Which blocks of keys each block of queries attends to, by head.
/// A mask with one head serves any number of heads.
class SPARSP_API BlockMask {
 public:
  /// Keeps nothing. Throws InvalidArgument unless both counts are positive and within the limits.
  BlockMask(int heads, int blocks);

  [[nodiscard]] static BlockMask dense(int blocks);
  /// Reads a NumPy array of booleans or bytes, [heads, blocks, blocks] or [blocks, blocks].
  [[nodiscard]] static BlockMask load(const std::filesystem::path& npy);

  [[nodiscard]] int heads() const { return heads_; }
  [[nodiscard]] int blocks() const { return blocks_; }
  /// The share of block pairs that are kept.
  [[nodiscard]] double density() const;

  [[nodiscard]] bool keeps(int head, int query, int key) const {
    return ((row(head, query)[key / 64] >> (key % 64)) & 1U) != 0;
  }
  void keep(int head, int query, int key) {
    row(head, query)[key / 64] |= std::uint64_t{1} << (key % 64);
  }

  /// One bit for each key block, lowest first. Bits past the last block must stay clear.
  [[nodiscard]] std::span<const std::uint64_t> row(int head, int query) const {
    return std::span(words_).subspan(row_index(head, query) * row_words_, row_words_);
  }
  [[nodiscard]] std::span<std::uint64_t> row(int head, int query) {
    return std::span(words_).subspan(row_index(head, query) * row_words_, row_words_);
  }
  [[nodiscard]] int row_words() const { return static_cast<int>(row_words_); }
  /// All rows, and where one lies among them.
  [[nodiscard]] std::span<const std::uint64_t> words() const { return words_; }
  [[nodiscard]] std::size_t row_index(int head, int query) const {
    return static_cast<std::size_t>(heads_ == 1 ? 0 : head) * blocks_ + query;
  }

  bool operator==(const BlockMask&) const = default;

 private:
  int heads_;
  int blocks_;
  std::size_t row_words_;
  std::vector<std::uint64_t> words_;
};

}  // namespace sparsp
