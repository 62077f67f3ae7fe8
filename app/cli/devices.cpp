#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "sparsp/cards.hpp"
#include "sparsp/names.hpp"
#include "topology.hpp"

namespace sparsp::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string format_rate(double bytes_per_second) {
  return fmt::format("{:.1f} GB/s", bytes_per_second / 1e9);
}

Document describe(const CardSearch& search, const LinkSurvey& survey) {
  Document document = describe_topology(survey.topology);
  document["cards"] = document["pairs"] = Document::array();
  document["obstacle"] = search.obstacle;
  for (const Card& card : search.usable) {
    document["cards"].push_back({{"index", card.index},
                                 {"name", card.name},
                                 {"capability", card.capability},
                                 {"multiprocessors", card.multiprocessors},
                                 {"memory_bytes", card.memory_bytes},
                                 {"pci_address", card.pci_address}});
  }
  for (std::size_t rank = 0; rank < survey.devices.size(); ++rank) {
    document["ranks"][rank]["device"] = survey.devices[rank];
    if (const auto bytes = survey.topology.ranks[rank].memory_bytes; bytes > 0)
      document["ranks"][rank]["memory_gib"] = static_cast<double>(bytes) / 0x1p30;
    document["ranks"][rank]["numa_node"] = survey.numa_nodes[rank];
  }
  for (const PairLink& pair : survey.pairs) {
    document["pairs"].push_back({{"from", pair.from},
                                 {"to", pair.to},
                                 {"path", pair.path},
                                 {"staged_gb_per_second", pair.staged_bytes_per_second / 1e9},
                                 {"peer", name_of(pair.peer)},
                                 {"peer_gb_per_second", pair.peer_bytes_per_second / 1e9}});
  }
  return document;
}

void print(const CardSearch& search, const LinkSurvey& survey) {
  Rows rows;
  for (const Card& card : search.usable) {
    rows.push_back(
        {fmt::format("cuda:{}", card.index),
         fmt::format("{}, sm_{}, {} SMs, {}, at {}", card.name, card.capability,
                     card.multiprocessors, format_bytes(static_cast<double>(card.memory_bytes)),
                     card.pci_address)});
  }
  if (rows.empty()) rows.push_back({"cuda", "none: " + search.obstacle});
  rows.push_back({"cpu", "always there"});
  print_table(rows, true);

  rows = {{"rank", "device", "NUMA node", "host link, each way, all ranks at once"}};
  for (std::size_t rank = 0; rank < survey.devices.size(); ++rank) {
    rows.push_back({std::to_string(rank), survey.devices[rank],
                    survey.numa_nodes[rank] < 0 ? "-" : std::to_string(survey.numa_nodes[rank]),
                    format_rate(survey.topology.ranks[rank].link_bytes_per_second)});
  }
  fmt::print("\n");
  print_table(rows, true);
  if (survey.pairs.empty()) return;

  rows = {{"pair", "through", "staged", "peer"}};
  for (const PairLink& pair : survey.pairs) {
    rows.push_back({fmt::format("{} to {}", pair.from, pair.to), pair.path,
                    format_rate(pair.staged_bytes_per_second),
                    pair.peer == PeerAccess::works ? format_rate(pair.peer_bytes_per_second)
                                                   : name_of(pair.peer)});
  }
  fmt::print("\n");
  print_table(rows, true);
}

}  // namespace

void list_devices(const Hardware& hardware, bool json) {
  const CardSearch search = find_cards();
  const LinkSurvey survey = survey_links(hardware);
  json ? print_json(describe(search, survey)) : print(search, survey);
}

}  // namespace sparsp::cli
