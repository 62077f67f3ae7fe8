#include <algorithm>

#include "sparsp/names.hpp"
#include "ui/format.hpp"
#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

const char* meaning_of(Strategy strategy) {
  constexpr std::array kMeanings{
      "Any rank may compute any block; the plan that is predicted to be fastest.",
      "Each block is computed where it lives, and keys go only where the mask needs them.",
      "Each head is computed on one rank: exchange, compute, exchange.",
      "All keys pass from rank to rank.",
      "The layer's input goes to every rank, which projects the keys and values itself."};
  return kMeanings.at(static_cast<std::size_t>(strategy));
}

/// For all of a step's passes.
std::vector<WhatIfView::Row> plan_rows(const BlockMask& mask, const RunLayout& run, int ranks) {
  std::vector<WhatIfView::Row> rows;
  const auto add = [&](const QString& name, const char* meaning, Strategy strategy, int groups) {
    const Topology topology{std::vector(ranks / groups, run.topology.ranks[0]), {}};
    const PlanCost cost =
        evaluate_plan(make_plan(mask, run.shape, topology, strategy), mask, run.shape, topology);
    const double turns = 1.0 * run.passes / groups;
    rows.push_back({name, meaning, run.passes * static_cast<double>(total_of(cost.bytes)),
                    turns * static_cast<double>(cost.busiest_link_bytes), cost.imbalance,
                    turns * cost.predicted_seconds});
  };
  if (run.passes == 2 && ranks > 1)
    add("guidance split", "Half of the ranks take the prompt, and half the negative prompt.",
        Strategy::automatic, 2);
  for (const auto& [name, strategy] : names_like(Strategy()))
    add(QString::fromStdString(name), meaning_of(strategy), strategy, 1);
  return rows;
}

}  // namespace

void WhatIfView::draw_rows() const {
  constexpr std::array kColumns{"Strategy",  "Traffic", "Busiest link",
                                "Imbalance", "Time",    "Against the slowest"};
  if (!ImGui::BeginTable("strategies", kColumns.size(),
                         ImGuiTableFlags_BordersInnerH | ImGuiTableFlags_SizingFixedFit |
                             ImGuiTableFlags_PadOuterX))
    return;
  for (const char* name : kColumns)
    ImGui::TableSetupColumn(name, name == kColumns.back() ? ImGuiTableColumnFlags_WidthStretch : 0);
  ImGui::TableHeadersRow();
  const double slowest = std::max(std::ranges::max(rows_, {}, &Row::seconds).seconds, 1e-12);
  for (const Row& row : rows_) {
    for (const QString& text : {row.name, predicted(format_bytes(row.bytes)),
                                predicted(format_bytes(row.busiest_link_bytes)),
                                predicted(QString::number(row.imbalance, 'f', 2)),
                                predicted(format_seconds(row.seconds))}) {
      ImGui::TableNextColumn();
      ImGui::TextUnformatted(qUtf8Printable(text));
    }
    ImGui::TableNextColumn();
    const QRectF cell = free_area();
    hatch({cell.left(), cell.top(), cell.width() * row.seconds / slowest, em()}, faint_ink());
  }
  ImGui::EndTable();
  QStringList meanings;
  for (const Row& row : rows_) meanings << row.name + ": " + row.meaning;
  meanings
      << "The busiest link is the most that one rank sends or receives. Imbalance is the slowest "
         "rank's work over an even share.";
  paragraph(meanings.join('\n'), faint_ink());
}

bool WhatIfView::draw(const Scene& scene) {
  const RunLayout& run = scene.summary().layout;
  const int ranks = std::max(scene.what_if_ranks, 1);
  if (const auto outcome = planner_.poll()) {
    rows_ = outcome->result;
    error_ = outcome->error;
  }
  if (scene.plan && planned_ != std::pair(scene.plan, ranks)) {
    planned_ = {scene.plan, ranks};
    planner_.start([mask = scene.plan->mask, run, ranks] { return plan_rows(*mask, run, ranks); });
  }
  panel("What if",
        QString("Predicted, not measured: this layer's attention%1, on ranks like %2.%3")
            .arg(run.passes == 2 ? " in both passes" : "", QString::fromStdString(run.devices[0]),
                 planner_.is_busy() ? " Planning…" : ""),
        {0, 0}, [&] {
          if (!scene.plan) {
            placeholder("No mask is recorded for this layer.");
          } else if (rows_.empty()) {
            placeholder(error_);
          } else {
            draw_rows();
          }
        });
  return planner_.is_busy();
}

}  // namespace sparsp::ui
