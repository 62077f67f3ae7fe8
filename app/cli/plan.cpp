#include <fmt/core.h>

#include <future>
#include <map>
#include <nlohmann/json.hpp>

#include "clip_plan.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "sparsp/names.hpp"
#include "support/numbers.hpp"
#include "topology.hpp"

namespace sparsp::cli {
namespace {

struct Outcome {
  Plan plan;
  Document figures;
};

using Planner = std::function<Outcome(const Topology&, Strategy)>;

Outcome plan_mask(const BlockMask& mask, const AttentionShape& shape, const Topology& topology,
                  Strategy strategy) {
  Plan plan = make_plan(mask, shape, topology, strategy);
  const PlanCost cost = evaluate_plan(plan, mask, shape, topology);
  return {std::move(plan),
          {{"density", mask.density()},
           {"volume", cost.volume},
           {"bytes", total_of(cost.bytes)},
           {"traffic", cost.bytes},
           {"busiest_link_bytes", cost.busiest_link_bytes},
           {"imbalance", cost.imbalance},
           {"predicted_seconds", cost.predicted_seconds}}};
}

Outcome plan_run(const Workload& workload, std::optional<int> step, const Topology& topology,
                 Strategy strategy) {
  Forecast run = forecast(workload, topology, strategy, step);
  return {std::move(run.plan),
          {{"density", run.density},
           {"volume", run.volume},
           {"bytes", run.bytes_per_step},
           {"busiest_link_bytes", run.busiest_link_bytes_per_step},
           {"imbalance", run.imbalance},
           {"predicted_attention_seconds", run.attention_seconds_per_step},
           {"predicted_seconds", run.seconds_per_step},
           {"guidance_split", run.guidance_split},
           {"assumes_mask", run.assumes_mask}}};
}

void print_comparison(const std::string& title, const Document& result) {
  fmt::print("{}, {:.1f}% of blocks kept, on {} rank{}\n\n", printable(title),
             100 * result["density"].get<double>(), result["ranks"].get<int>(),
             result["ranks"] == 1 ? "" : "s");
  std::vector<std::vector<std::string>> rows{
      {"strategy", "traffic", "busiest link", "imbalance", "predicted time", "predicted speed-up"}};
  for (const auto& item : result["strategies"].items()) {
    const Document& figures = item.value();
    const double seconds = figures["predicted_seconds"];
    rows.push_back(
        {item.key() +
             (figures.value("guidance_split", false) ? " (a guidance pass on each half)" : ""),
         format_bytes(figures["bytes"].get<double>()),
         format_bytes(figures["busiest_link_bytes"].get<double>()),
         fmt::format("{:.2f}", figures["imbalance"].get<double>()), format_seconds(seconds),
         seconds > 0 ? fmt::format("{:.2f}x",
                                   result["predicted_seconds_on_one_rank"].get<double>() / seconds)
                     : "-"});
  }
  print_table(rows);
  fmt::print(
      "\nTimes are predicted from the cards' nominal speeds, not measured. The speed-up is over "
      "the first rank alone.\n");
  if (result.value("assumes_mask", false)) {
    fmt::print(
        "This pattern's masks depend on the data, so a typical density stands in for them, with no "
        "traffic saved.\n");
  }
}

}  // namespace

void plan(PlanOptions options) {
  constexpr int kUsualMostFrames = 129;
  const Topology topology = read_topology(options);
  std::string title;
  Planner planner;
  Document clip;
  if (options.mask.empty()) {
    if (!is_described_alone(options.model)) locate_all(options);
    read_inputs(options, {.defaults = {.frames = kUsualMostFrames}});
    const ClipForecast whole = forecast_clip(options, topology);
    clip = describe_clip(whole, options, topology);
    const Workload& workload = whole.workload;
    const auto [frames, rows, columns] = workload.grid;
    title = fmt::format("One step of {}: {} tokens", workload.name, frames * rows * columns);
    planner = std::bind_front(plan_run, workload, options.step);
  } else {
    const BlockMask mask = BlockMask::load(options.mask);
    AttentionShape shape = options.shape;
    shape.element_bytes = options.hardware.precision == Precision::fp32 ? 4 : 2;
    if (options.hardware.precision == Precision::int8) shape.format = TileFormat::int8;
    shape.heads = options.heads.value_or(mask.heads());
    title = fmt::format("One attention layer: {} blocks, {} head{}", mask.blocks(), shape.heads,
                        shape.heads == 1 ? "" : "s");
    planner = std::bind_front(plan_mask, mask, shape);
  }

  const Strategy shown = options.strategy.value_or(Strategy::automatic);
  std::map<Strategy, std::future<Outcome>> others;
  for (const auto& [name, strategy] : names_like(shown)) {
    if (strategy == shown || options.strategy) continue;
    others[strategy] = std::async(std::launch::async, planner, topology, strategy);
  }
  const Outcome outcome = planner(topology, shown);
  Document result{
      {"version", 1}, {"strategy", name_of(shown)}, {"ranks", count_of(topology.ranks)}};
  result.update(outcome.figures);
  result["predicted_seconds_on_one_rank"] =
      planner({{topology.ranks[0]}, {}}, shown).figures["predicted_seconds"];
  for (const auto& [name, strategy] : names_like(shown)) {
    if (strategy == shown) {
      result["strategies"][name] = outcome.figures;
    } else if (!options.strategy) {
      result["strategies"][name] = others[strategy].get().figures;
    }
  }
  if (!clip.is_null()) {
    result["cards_used"] =
        clip["fits"] ? std::ranges::count_if(
                           clip["memory_plan"]["cards"],
                           [](const Document& card) { return card["takes_steps"].get<bool>(); })
                     : 0;
    result["clip"] = clip;
  }
  if (!options.json) {
    if (!clip.is_null()) print_clip(clip);
    print_comparison(title, result);
    return;
  }
  result.update({{"home", outcome.plan.home},
                 {"site", outcome.plan.site},
                 {"split_rows", outcome.plan.split_rows}});
  print_json(result);
}

}  // namespace sparsp::cli
