#include "clip_plan.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "documents.hpp"

namespace sparsp::cli {
namespace {

Topology without_card(Topology cards, std::ptrdiff_t card) {
  cards.ranks.erase(cards.ranks.begin() + card);
  auto& pairs = cards.pair_bytes_per_second;
  if (!pairs.empty()) pairs.erase(pairs.begin() + card);
  for (std::vector<double>& row : pairs) row.erase(row.begin() + card);
  return cards;
}

bool are_alike(const RankSpeed& a, const RankSpeed& b) {
  const auto key = [](const RankSpeed& one) {
    return std::tuple(one.flops, one.link_bytes_per_second, one.int8_speedup, one.memory_bytes);
  };
  return key(a) == key(b);
}

}  // namespace

Document describe_clip(const ClipForecast& clip, const RunSettings& settings,
                       const Topology& cards) {
  Document document{{"fits", clip.prediction.has_value()}};
  if (!clip.prediction) {
    document["obstacle"] = clip.obstacle;
    return document;
  }
  const auto& [memory, seconds, notes] = *clip.prediction;
  document["seconds"] = describe_run({seconds}, seconds.total())["seconds"];
  document["bottleneck"] = clip.bottleneck;
  document["weights_fit"] = memory.streamed_bytes == 0;
  document["memory_plan"] = describe_memory(memory);
  document["memory_plan"].erase("host_limit_bytes");
  document["notes"] = notes;
  Document& gains = document["gains"] = Document::array();
  for (std::ptrdiff_t card = 0; card < std::ssize(cards.ranks); ++card) {
    if (card > 0 && cards.pair_bytes_per_second.empty() &&
        are_alike(cards.ranks[card], cards.ranks[card - 1])) {
      gains.push_back(gains.back());
      continue;
    }
    const auto other = cards.ranks.size() > 1
                           ? forecast_clip(settings, without_card(cards, card)).prediction
                           : std::nullopt;
    gains.push_back(other ? Document(other->seconds.total() / seconds.total()) : Document());
  }
  return document;
}

void print_clip(const Document& clip) {
  if (!clip["fits"]) {
    fmt::print("The clip cannot be made: {}\n\n", printable(clip["obstacle"].get<std::string>()));
    return;
  }
  const auto seconds = [&](const char* stage) { return format_seconds(clip["seconds"][stage]); };
  fmt::print("A clip takes {}, and its bottleneck is {}\n\n", seconds("total"),
             clip["bottleneck"].get<std::string>());
  print_table({{"prompt", "loading", "steps", "decoding"},
               {seconds("encode_text"), seconds("load"), seconds("denoise"), seconds("decode")}});
  std::vector<std::vector<std::string>> rows{
      {"card", "peak memory", "of", "weights", "speed-up from it"}};
  for (const Document& card : clip["memory_plan"]["cards"]) {
    const double streamed = card["streamed_bytes"];
    const Document& gain = clip["gains"][rows.size() - 1];
    std::string weights = streamed > 0 ? format_bytes(streamed) + " streamed" : "fit";
    if (!card["takes_steps"]) weights = "none";
    rows.push_back({card["name"], format_bytes(card["peak_bytes"].get<double>()),
                    format_bytes(card["limit_bytes"].get<double>()), weights,
                    gain.is_null() ? "needed" : fmt::format("{:.2f}x", gain.get<double>())});
  }
  fmt::print("\n");
  print_table(rows);
  for (const Document& note : clip["notes"]) fmt::print("{}\n", note.get<std::string>());
  fmt::print("\n");
}

}  // namespace sparsp::cli
