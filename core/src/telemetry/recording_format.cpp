#include "telemetry/recording_format.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/bytes.hpp"
#include "support/json.hpp"
#include "support/numbers.hpp"

namespace sparsp {

// The library's own macro for this is tied to its unchecked type.
#define SPARSP_STORE_AS_JSON(Type, ...)                                        \
  void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {           \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))   \
  }                                                                            \
  void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) {         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__)) \
  }

SPARSP_STORE_AS_JSON(AttentionShape, heads, head_size, block_size, element_bytes, text_blocks)
SPARSP_STORE_AS_JSON(RankSpeed, flops, link_bytes_per_second, shared_link)
SPARSP_STORE_AS_JSON(Topology, ranks, pair_bytes_per_second)
SPARSP_STORE_AS_JSON(RunLayout, devices, topology, steps, passes, layers, shape, grid, tokens, home,
                     ulysses_bytes, ring_bytes)

namespace recording {
namespace {

constexpr std::size_t kMostPlanBytes = std::size_t{1} << 29U;

struct PlanHeader {
  std::uint8_t strategy;
  std::uint8_t ranks;
  std::uint16_t mask_heads;
};

bool are_below(const auto& values, std::int64_t end) {
  return std::ranges::all_of(values, [&](int value) { return value >= 0 && value < end; });
}

bool is_sound(const RunLayout& run) {
  const auto within = [](std::int64_t value, std::int64_t most) {
    return value >= 1 && value <= most;
  };
  const int ranks = count_of(run.devices);
  if (!within(ranks, 64) || !within(run.steps, 100'000) || !within(run.passes, 2) ||
      !within(run.layers, 1000) || !within(run.shape.heads, 4096) ||
      !within(run.shape.block_size, 4096) || !are_below(run.grid, 8192)) {
    return false;
  }
  const std::int64_t tokens = std::int64_t{run.grid[0]} * run.grid[1] * run.grid[2];
  return tokens > 0 && tokens == std::ssize(run.tokens) && are_below(run.tokens, tokens) &&
         are_below(run.home, ranks) && count_of(run.topology.ranks) == ranks &&
         run.shape.text_blocks >= 0 &&
         count_of(run.home) - run.shape.text_blocks ==
             ceil_div(count_of(run.tokens), run.shape.block_size);
}

}  // namespace

std::uint32_t checksum_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string encode(const RunLayout& layout) {
  Json json = layout;
  json["settings"] = layout.settings;
  json["link_capacities"] = layout.link_capacities;
  json["shape"]["is_int8"] = layout.shape.format == TileFormat::int8;
  for (int rank = 0; rank < count_of(layout.topology.ranks); ++rank)
    json["topology"]["ranks"][rank]["int8_speedup"] = layout.topology.ranks[rank].int8_speedup;
  return json.dump();
}

RunLayout decode_layout(std::string_view bytes, const std::string& origin) {
  RunLayout layout = interpret_json(origin, [&] {
    const Json json = parse_json(bytes, origin);
    auto run = json.get<RunLayout>();
    run.settings = json.value("settings", run.settings);
    run.link_capacities = json.value("link_capacities", run.link_capacities);
    run.link_capacities.resize(run.devices.size());
    if (json.at("shape").value("is_int8", false)) run.shape.format = TileFormat::int8;
    if (json.at("shape").value("wire", 0) != 0) run.settings["wire"] = "fp8";  // from version 1
    for (int rank = 0; RankSpeed& speed : run.topology.ranks)
      speed.int8_speedup =
          json.at("topology").at("ranks").at(rank++).value("int8_speedup", speed.int8_speedup);
    return run;
  });
  require(is_sound(layout), "{} is damaged: the sizes of its run disagree", origin);
  return layout;
}

std::string encode(const LayerPlan& layer) {
  const Plan& plan = layer.plan;
  std::string plain(raw_bytes(layer.mask->words()));
  for (const std::vector<int>& sites : plan.site) plain.append(sites.begin(), sites.end());
  std::string is_split(plan.home.size(), 0);
  for (const int block : plan.split_rows) is_split[block] = 1;
  plain += is_split;

  const PlanHeader header{static_cast<std::uint8_t>(plan.strategy),
                          static_cast<std::uint8_t>(plan.ranks),
                          static_cast<std::uint16_t>(layer.mask->heads())};
  uLongf size = compressBound(plain.size());
  std::string bytes = std::string(raw_bytes_of(header)) + std::string(size, 0);
  if (compress2(reinterpret_cast<Bytef*>(&bytes[sizeof header]), &size,
                reinterpret_cast<const Bytef*>(plain.data()), plain.size(), Z_BEST_SPEED) != Z_OK) {
    throw std::bad_alloc();
  }
  bytes.resize(sizeof header + size);
  return bytes;
}

LayerPlan decode_plan(std::string_view bytes, const RunLayout& layout, const std::string& origin) {
  const auto expect = [&](bool holds) {
    require(holds, "{} is damaged: a mask does not fit its run", origin);
  };
  expect(bytes.size() > sizeof(PlanHeader));
  const auto header = value_in<PlanHeader>(bytes);
  const std::size_t blocks = layout.home.size();
  const std::size_t row_bytes = ceil_div<std::size_t>(blocks, 64) * sizeof(std::uint64_t);
  uLongf size = (header.mask_heads * row_bytes + layout.shape.heads + 1) * blocks;
  expect((header.mask_heads == 1 || std::cmp_equal(header.mask_heads, layout.shape.heads)) &&
         size <= kMostPlanBytes && header.ranks <= layout.devices.size() &&
         are_below(layout.home, header.ranks) &&
         header.strategy <= static_cast<int>(Strategy::gather));
  std::vector<Bytef> plain(size);
  bytes.remove_prefix(sizeof header);
  expect(uncompress(plain.data(), &size, reinterpret_cast<const Bytef*>(bytes.data()),
                    bytes.size()) == Z_OK &&
         size == plain.size());

  auto mask = std::make_shared<BlockMask>(header.mask_heads, count_of(layout.home));
  const Bytef* next = plain.data();
  for (int row = 0; row < mask->heads() * mask->blocks(); ++row, next += row_bytes) {
    const std::span<std::uint64_t> words = mask->row(row / mask->blocks(), row % mask->blocks());
    std::memcpy(words.data(), next, row_bytes);
    expect(blocks % 64 == 0 || words.back() >> blocks % 64 == 0);
  }
  Plan plan{static_cast<Strategy>(header.strategy), header.ranks, layout.home};
  for (int head = 0; head < layout.shape.heads; ++head, next += blocks) {
    expect(are_below(plan.site.emplace_back(next, next + blocks), plan.ranks));
  }
  for (int block = 0; block < mask->blocks(); ++block) {
    if (next[block] != 0) plan.split_rows.push_back(block);
  }
  return {mask, std::move(plan)};
}

}  // namespace recording
}  // namespace sparsp
