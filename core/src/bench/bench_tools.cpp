#include "bench/bench_tools.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "attention/tile_memory.hpp"
#include "models/architecture.hpp"
#include "sampling/noise.hpp"
#include "sparsity/mask_tools.hpp"
#include "sparsity/token_order.hpp"
#include "support/bits.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr int kBlockSize = 128;

BlockMask random_mask(int heads, int blocks, double density) {
  require(density > 0 && density <= 1, "the density is {}; it must be above 0 and at most 1",
          density);
  std::mt19937 engine(1);  // the same mask in every run
  BlockMask mask(heads, blocks);
  std::vector<int> keys(blocks);
  std::iota(keys.begin(), keys.end(), 0);
  const auto kept = std::max(1L, std::lround(density * blocks));
  for (int row = 0; row < heads * blocks; ++row) {
    std::ranges::shuffle(keys, engine);
    for (int i = 0; i < kept; ++i) mask.keep(row / blocks, row % blocks, keys[i]);
  }
  return mask;
}

}  // namespace

double BenchLayer::kept_flops() const {
  double pairs = 0;
  for (int head = 0; head < shape.heads; ++head) {
    for (int query = 0; query < mask->blocks(); ++query) {
      for_each_bit(mask->row(head, query),
                   [&](int key) { pairs += block_lengths[query] * block_lengths[key]; });
    }
  }
  return 4 * pairs * shape.head_size;
}

std::vector<BenchLayer> bench_layers(const BenchSetup& setup, Arithmetic arithmetic,
                                     const std::vector<double>& usual_densities) {
  const Workload& workload = setup.workload;
  AttentionShape shape =
      attention_shape(workload.heads, workload.head_size, kBlockSize, arithmetic);
  if (!setup.mask.empty()) {
    BlockMask mask = BlockMask::load(setup.mask);
    if (mask.heads() > 1) shape.heads = mask.heads();
    // A mask with far fewer blocks than the video has is one of larger tiles.
    const int factor = std::max(1, static_cast<int>(std::lround(1.0 * volume_of(workload.grid) /
                                                                kBlockSize / mask.blocks())));
    shape.text_blocks = workload.text_tokens > 0 ? factor : 0;
    const int blocks = mask.blocks() * factor;
    return {{setup.mask.filename(), std::make_shared<BlockMask>(refine(mask, factor, blocks)),
             shape, std::vector(blocks, kBlockSize)}};
  }
  const std::vector<int> lengths = frame_major_order(workload.grid, kBlockSize).block_lengths();
  std::vector<BenchLayer> layers;
  for (const double density : setup.density ? std::vector{*setup.density} : usual_densities) {
    layers.push_back(
        {fmt::format("{:g}% kept", 100 * density),
         std::make_shared<BlockMask>(random_mask(shape.heads, count_of(lengths), density)), shape,
         lengths});
  }
  return layers;
}

std::string BenchLayer::describe() const {
  return fmt::format("{} tokens, {} heads of {}, {}",
                     std::accumulate(block_lengths.begin(), block_lengths.end(), 0), shape.heads,
                     shape.head_size,
                     shape.format == TileFormat::int8 ? "int8"
                     : shape.element_bytes == 4       ? "fp32"
                                                      : "bf16");
}

Runtime open_for_bench(const BenchSetup& setup) {
  require(!launched_rank(), "the benchmarks run in one process; start it without a launcher");
  Runtime runtime(setup.hardware);
  const Workload& workload = setup.workload;
  const TransformerSizes sizes{workload.heads, workload.head_size, workload.layers,
                               workload.mlp_width};
  runtime.arithmetic.is_int8 = sizes.runs_in_int8(setup.hardware.precision, *runtime.devices.whole);
  return runtime;
}

std::unique_ptr<Fabric> nccl_beside(const Runtime& runtime) {
  const std::vector<Device*> ranks = runtime.devices.pointers();
  if (!has_nccl() || ranks.size() == 1 || !have_own_cards(ranks) ||
      runtime.fabric->routes() == "nccl")
    return nullptr;
  return std::make_unique<Fabric>(ranks, TransportKind::nccl);
}

std::string describe_ranks(const Runtime& runtime) {
  const OpenDevices& devices = runtime.devices;
  const DeviceInfo& first = devices.ranks.front()->info();
  if (devices.ranks.size() == 1) return first.name;
  const bool is_one_card = first.card >= 0 && first.card == devices.ranks.back()->info().card;
  return fmt::format("{} {}, the first being {}, joined by {}", devices.ranks.size(),
                     is_one_card ? "slices of one card" : "ranks", first.name,
                     runtime.fabric->routes());
}

void fill_randomly(Device& device, const Matrix& contiguous, float deviation) {
  constexpr std::int64_t kDrawn =
      1'000'003;  // a prime, so that no two rows or tiles come out alike
  static const std::vector<float> drawn = normal_noise(1, kDrawn);
  const Matrix flat = contiguous.reshaped(contiguous.rows * contiguous.columns, 1);
  const Matrix first = flat.row_range(0, std::min(kDrawn, flat.rows));
  std::vector<float> values(drawn.begin(), drawn.begin() + first.rows);
  for (float& value : values) value *= deviation;
  device.write(values, first);
  for (std::int64_t done = first.rows; done < flat.rows; done *= 2) {
    device.copy(flat.at(done), flat.data,
                flat.row_range(0, std::min(done, flat.rows - done)).bytes(), Lane::compute);
  }
}

std::vector<float> waves_of(const TokenOrder& order, const std::vector<int>& home, int rank,
                            int head_size, int seed) {
  constexpr float kRadiansAToken = 0.1F;
  const std::vector<float> directions = normal_noise(seed, 3 * head_size / 2);
  std::vector<float> rows;
  for (int block = 0; block < order.blocks(); ++block) {
    if (home[block] != rank) continue;
    for (const int token : order.block(block)) {
      const Axes at = coordinates_of(token, order.grid);
      for (std::size_t pair = 0; pair < directions.size(); pair += 3) {
        const float angle =
            kRadiansAToken * std::inner_product(at.begin(), at.end(), &directions[pair], 0.0F);
        rows.insert(rows.end(), {std::cos(angle), std::sin(angle)});
      }
    }
    rows.resize(round_up(rows.size(), std::size_t{1} * order.block_size * head_size));
  }
  return rows;
}

WeightLoader random_loader(Device& device, DType type) {
  device.make_current();
  return {device, type, [&device](const Matrix& tensor) {
            fill_randomly(device, tensor,
                          tensor.rows == 1 ? 1 : 1 / std::sqrt(static_cast<float>(tensor.columns)));
          }};
}

RandomWeights::RandomWeights(const std::vector<Device*>& ranks, const Architecture& model,
                             Arithmetic arithmetic, int layers) {
  for (Device* device : ranks) {
    auto& on_card = by_card[device->info().card];
    if (!on_card) {
      WeightLoader loader = random_loader(*device, arithmetic.type);
      on_card = model.load_transformer(loader, arithmetic.gemm_type(), layers);
      device->synchronize();
    }
    by_rank.push_back(on_card.get());
  }
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double median_seconds(const std::function<void()>& run, double enough_seconds) {
  run();
  std::vector<double> times;
  for (const Stopwatch all; times.size() < 3 || all.seconds() < enough_seconds;) {
    const Stopwatch one;
    run();
    times.push_back(one.seconds());
  }
  return median(times);
}

}  // namespace sparsp
