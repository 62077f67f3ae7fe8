#include "sparsp/attention.hpp"

#include <bit>
#include <mutex>

#include "bindings.hpp"
#include "support/require.hpp"

namespace sparsp::python {
namespace {

using Kept = nb::ndarray<const bool, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
/// Queries, keys, values and output as one tensor, and its stream.
using Shard = std::pair<nb::ndarray<nb::ndim<4>, nb::c_contig>, std::uintptr_t>;

BlockMask mask_from(const Kept& kept) {
  const auto blocks = static_cast<int>(kept.shape(1));
  require(kept.shape(2) == kept.shape(1), "block_mask must be square");
  BlockMask mask(static_cast<int>(kept.shape(0)), blocks);
  for (std::size_t i = 0; i < kept.size(); ++i) {
    if (kept.data()[i])
      mask.keep(static_cast<int>(i / blocks / blocks), static_cast<int>(i / blocks % blocks),
                static_cast<int>(i % blocks));
  }
  return mask;
}

class Attention {
 public:
  Attention(int tokens, int heads, int head_size, int element_bytes, int block_size,
            std::array<int, 3> grid, const Options& options) {
    const RunSettings settings = settings_from(options, {"sparsity", "strategy"});
    AttentionLayout layout{
        .strategy = settings.request.strategy, .sparsity = settings.request.sparsity, .grid = grid};
    layout.shape.heads = heads;
    layout.shape.head_size = head_size;
    layout.shape.block_size = block_size;
    layout.shape.element_bytes = element_bytes;
    if (settings.hardware.precision == Precision::int8) layout.shape.format = TileFormat::int8;
    require(block_size > 0, "block_size is {}", block_size);
    for (int first = 0; first < tokens; first += block_size)
      layout.block_lengths.push_back(std::min(block_size, tokens - first));
    const nb::gil_scoped_release released;
    attention = std::make_unique<ShardedAttention>(settings.hardware, layout);
  }

  void run(const std::vector<Shard>& shards, const std::optional<Kept>& kept) {
    const nb::gil_scoped_release released;
    std::vector<RankTensors> tensors;
    for (const auto& [shard, stream] : shards) {
      auto* const data = static_cast<std::byte*>(shard.data());
      const std::size_t part = shard.nbytes() / 4;
      tensors.push_back(
          {data, data + part, data + 2 * part, data + 3 * part, std::bit_cast<void*>(stream)});
    }
    const std::scoped_lock lock(mutex_);
    kept ? attention->run(mask_from(*kept), tensors) : attention->run(tensors);
  }

  std::unique_ptr<ShardedAttention> attention;

 private:
  std::mutex mutex_;
};

}  // namespace

void bind_attention(nb::module_& module) {
  nb::class_<Attention>(module, "Attention")
      .def(nb::init<int, int, int, int, int, std::array<int, 3>, const Options&>())
      .def_prop_ro("home", [](const Attention& own) { return own.attention->home(); })
      .def_prop_ro("cards", [](const Attention& own) { return own.attention->cards(); })
      .def_prop_ro("tokens", [](const Attention& own) { return own.attention->tokens(); })
      .def_prop_ro("block_size", [](const Attention& own) { return own.attention->block_size(); })
      .def("run", &Attention::run, nb::arg(), nb::arg().none());
}

}  // namespace sparsp::python
