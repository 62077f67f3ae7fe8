#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sparsp/hardware.hpp"
#include "sparsp/plan.hpp"

namespace sparsp {

/// How the caller's tokens are cut into blocks and spread over the ranks.
struct AttentionLayout {
  /// Heads and blocks of 64 or 128. Elements of 2 bytes are bf16, and those of 4 are fp32.
  AttentionShape shape;
  std::vector<int> block_lengths;  ///< [block]: its tokens, from 1 to the block size.
  /// [block]: the rank that holds it, as from make_plan(). If empty, consecutive runs.
  std::vector<int> home;
  Strategy strategy = Strategy::automatic;
  /// For run() without a mask: `auto`, `top-k` or `top-p`, with their options, as in a Request.
  /// Steps and layers are the caller's to count, so none is dense or early.
  std::string sparsity{};  // NOLINT(readability-redundant-member-init): callers may leave it out
  /// If set, the tokens are a video of that many frames, rows and columns. Any sparsity then
  /// serves, and decides the blocks in place of `block_lengths` and the shape's block size.
  std::array<int, 3> grid{};
};

/// One rank's tensors, in the memory of its card, or of the host for a CPU rank. Each is contiguous
/// [row][head][head_size], and aligned to 16 bytes. The rows are the rank's blocks in rising order,
/// each padded to the block size with finite values.
struct RankTensors {
  const void* queries = nullptr;
  const void* keys = nullptr;
  const void* values = nullptr;
  void* output = nullptr;
  void* stream = nullptr;  ///< A cudaStream_t of that card; null is the default stream.
};

/// Block-sparse self-attention over tokens that lie on several devices. One thread uses it at a
/// time.
class SPARSP_API ShardedAttention {
 public:
  /// The shape's element size and format decide the precision. Throws InvalidArgument if the
  /// devices cannot be had, or do not take the layout.
  ShardedAttention(const Hardware& hardware, const AttentionLayout& layout);
  ShardedAttention(ShardedAttention&&) noexcept;
  ShardedAttention& operator=(ShardedAttention&&) noexcept;
  /// Waits for what is queued.
  ~ShardedAttention();

  [[nodiscard]] const std::vector<int>& home() const;
  /// With a grid: the video's tokens as its blocks hold them. Only the last block may be short.
  [[nodiscard]] const std::vector<int>& tokens() const;
  [[nodiscard]] int block_size() const;
  /// The CUDA index for each of this process's ranks, or -1 on the CPU.
  [[nodiscard]] std::vector<int> cards() const;

  /// Searches for this mask's best plan, which can take far longer than a run. The latest 64 masks'
  /// plans are kept. A mask without one gets a plan that needs no search.
  void plan(const BlockMask& mask);
  /// Computes softmax(Q K^T / sqrt(head_size)) V over the kept blocks, and zeros for a row that
  /// keeps none. `tensors` has an entry for each of cards(). The work is queued as if on their
  /// streams, and the call may return before it is done.
  /// After any failure but InvalidArgument, the object is of no more use.
  void run(const BlockMask& mask, std::span<const RankTensors> tensors);
  /// The same, with a mask that the layout's sparsity makes from the tensors.
  void run(std::span<const RankTensors> tensors);

 private:
  struct SPARSP_HIDDEN State;
  std::unique_ptr<State> state_;
};

}  // namespace sparsp
