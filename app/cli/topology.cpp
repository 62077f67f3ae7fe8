#include "topology.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <regex>

#include "support/config.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp::cli {
namespace {

struct KnownCard {
  std::string_view name;
  double tflops;
  std::uint64_t gibibytes;
  int generation;  ///< Of PCIe.
  int lanes = 16;
  double int8_speedup = 3;
};

// Estimates: about nine tenths of a GeForce card's published bf16 rate with fp32 sums, and two
// thirds of a data-centre card's.
constexpr std::array kCards{
    KnownCard{"3060", 23, 12, 4},           KnownCard{"3080", 54, 10, 4},
    KnownCard{"3090", 64, 24, 4},           KnownCard{"4060ti", 40, 16, 4, 8},
    KnownCard{"4070", 52, 12, 4},           KnownCard{"4080", 88, 16, 4},
    KnownCard{"4090", 150, 24, 4},          KnownCard{"5060ti", 43, 16, 5, 8},
    KnownCard{"5070", 56, 12, 5},           KnownCard{"5070ti", 79, 16, 5},
    KnownCard{"5080", 101, 16, 5},          KnownCard{"5090", 189, 32, 5},
    KnownCard{"a100", 208, 80, 4, 16, 1.5}, KnownCard{"h100", 600, 80, 5, 16, 1.5},
};

/// "NAME[:[genG]xLANES]". A slot without a generation is PCIe 4, unless it has all 16 lanes.
RankSpeed speed_of(const std::string& text) {
  const std::string name = text.substr(0, text.find(':'));
  const auto* card = std::ranges::find(kCards, name, &KnownCard::name);
  if (card == kCards.end()) {
    std::string names;
    for (const KnownCard& known : kCards) names += fmt::format("{}, ", known.name);
    reject("unknown card \"{}\"; use {}or describe it with --topology", name, names);
  }
  int generation = card->generation;
  int lanes = card->lanes;
  if (name != text) {
    std::smatch slot;
    require(std::regex_match(text, slot, std::regex("[^:]*:(?:gen([345]))?x(1|2|4|8|16)")),
            "the slot in \"{}\" must be as in x4 or gen3x4", text);
    generation = std::min(generation, slot[1].matched   ? std::stoi(slot[1])
                                      : slot[2] == "16" ? 5
                                                        : 4);
    lanes = std::min(lanes, std::stoi(slot[2]));
  }
  // What copies usually reach over 16 lanes, from PCIe 3 on.
  constexpr std::array kLinkRates{12e9, 22e9, 45e9};
  return {1e12 * card->tflops, kLinkRates.at(generation - 3) * lanes / 16, -1, card->int8_speedup,
          card->gibibytes << 30U};
}

double positive_number(const Config& rank, const std::string& key) {
  require(rank.has(key), "{} lacks \"{}\"", rank.origin(), key);
  const double value = rank.get(key, 0.0);
  require(value > 0, "\"{}\" in {} is {}; it must be positive", key, rank.origin(), value);
  return value;
}

std::vector<std::vector<double>> read_pair_rates(const Config& file, std::size_t ranks) {
  auto rates = file.get<std::vector<std::vector<double>>>("pair_gb_per_second", {});
  if (ranks == 1) ranks = rates.size();  // one rank stands for as many as --ranks asks for
  const auto check = [&](bool is_right) {
    require(is_right,
            "\"pair_gb_per_second\" in {0} needs {1} rows of {1} rates, positive off the diagonal",
            file.origin(), ranks);
  };
  check(rates.empty() || rates.size() == ranks);
  for (std::size_t from = 0; from < rates.size(); ++from) {
    check(rates[from].size() == ranks);
    for (std::size_t to = 0; to < ranks; ++to) {
      check(from == to || rates[from][to] > 0);
      rates[from][to] *= 1e9;
    }
  }
  return rates;
}

// What `sparsp devices --json` prints is a topology too, with keys that planning does not use.
Topology read_file(const std::filesystem::path& path) {
  const Config file(path);
  require(file.get("version", 1) == 1, "{} has a version that this SparSP cannot read",
          file.origin());
  file.allow_only({"version", "ranks", "pair_gb_per_second", "cards", "pairs", "obstacle"});
  Topology topology;
  for (const Config& rank : file.sections("ranks")) {
    rank.allow_only({"tflops", "int8_speedup", "link_gb_per_second", "shared_link", "memory_gib",
                     "device", "numa_node"});
    topology.ranks.push_back({positive_number(rank, "tflops") * 1e12,
                              positive_number(rank, "link_gb_per_second") * 1e9,
                              rank.get("shared_link", -1)});
    if (rank.has("int8_speedup"))
      topology.ranks.back().int8_speedup = positive_number(rank, "int8_speedup");
    if (rank.has("memory_gib"))
      topology.ranks.back().memory_bytes =
          static_cast<std::uint64_t>(0x1p30 * std::min(positive_number(rank, "memory_gib"), 1e6));
  }
  require(!topology.ranks.empty(), "{} lists no \"ranks\"", file.origin());
  topology.pair_bytes_per_second = read_pair_rates(file, topology.ranks.size());
  return topology;
}

}  // namespace

Document describe_topology(const Topology& topology) {
  Document document{{"version", 1}};
  for (const RankSpeed& rank : topology.ranks) {
    document["ranks"].push_back({{"tflops", rank.flops / 1e12},
                                 {"int8_speedup", rank.int8_speedup},
                                 {"link_gb_per_second", rank.link_bytes_per_second / 1e9}});
    if (rank.shared_link >= 0) document["ranks"].back()["shared_link"] = rank.shared_link;
  }
  for (std::vector<double> row : topology.pair_bytes_per_second) {
    for (double& rate : row) rate /= 1e9;
    document["pair_gb_per_second"].push_back(row);
  }
  return document;
}

Topology read_topology(const PlanOptions& options) {
  Topology topology = options.topology.empty() ? Topology() : read_file(options.topology);
  for (const std::string& name : split(options.gpus, ',')) topology.ranks.push_back(speed_of(name));
  require(options.ranks || !topology.ranks.empty(),
          "say how many ranks to plan for with --ranks, or list them with --gpus");
  const int ranks = options.ranks.value_or(count_of(topology.ranks));
  require(ranks >= 1 && ranks <= 64, "cannot plan for {} ranks; use 1 to 64", ranks);
  if (topology.ranks.size() <= 1)
    topology.ranks.assign(ranks, topology.ranks.empty() ? RankSpeed() : topology.ranks[0]);
  require(count_of(topology.ranks) == ranks, "--ranks is {}, but {} cards are described", ranks,
          topology.ranks.size());
  return topology;
}

}  // namespace sparsp::cli
