#include <algorithm>

#include "sparsp/names.hpp"
#include "ui/format.hpp"
#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

constexpr int kMostRanks = 16;

const char* meaning_of(Strategy strategy) {
  constexpr std::array kMeanings{
      "Any rank may compute any block; the plan that is predicted to be fastest.",
      "Each block is computed where it lives, and keys go only where the mask needs them.",
      "Each head is computed on one rank: exchange, compute, exchange.",
      "All keys pass from rank to rank.",
      "The layer's input goes to every rank, which projects the keys and values itself."};
  return kMeanings.at(static_cast<std::size_t>(strategy));
}

}  // namespace

void WhatIfView::draw_rows() const {
  constexpr std::array kColumns{"Strategy",  "Traffic",        "Busiest link",
                                "Imbalance", "Predicted time", "Against the slowest"};
  if (!ImGui::BeginTable("strategies", kColumns.size(),
                         ImGuiTableFlags_BordersInnerH | ImGuiTableFlags_SizingFixedFit |
                             ImGuiTableFlags_PadOuterX))
    return;
  for (const char* name : kColumns)
    ImGui::TableSetupColumn(name, name == kColumns.back() ? ImGuiTableColumnFlags_WidthStretch : 0);
  ImGui::TableHeadersRow();
  const double slowest = std::ranges::max(rows_, {}, [](const Row& row) {
                           return row.cost.predicted_seconds;
                         }).cost.predicted_seconds;
  for (const auto& [strategy, cost] : rows_) {
    for (const QString& text :
         {QString::fromStdString(name_of(strategy)),
          format_bytes(static_cast<double>(total_of(cost.bytes))),
          format_bytes(static_cast<double>(cost.busiest_link_bytes)),
          QString::number(cost.imbalance, 'f', 2), format_seconds(cost.predicted_seconds)}) {
      ImGui::TableNextColumn();
      ImGui::TextUnformatted(qUtf8Printable(text));
    }
    ImGui::TableNextColumn();
    const QRectF cell = free_area();
    fill({cell.left(), cell.top(), cell.width() * cost.predicted_seconds / std::max(slowest, 1e-12),
          em()},
         strategy == Strategy::automatic ? kSky : kGrey, 2);
  }
  ImGui::EndTable();
  ImGui::Dummy(to_imgui({1, em()}));
  for (const Row& row : rows_)
    paragraph(QString("%1: %2").arg(QString::fromStdString(name_of(row.strategy)),
                                    meaning_of(row.strategy)),
              faint_ink());
  paragraph(
      "The busiest link is the most that one rank sends or receives. Imbalance is the slowest "
      "rank's work over an even share.",
      faint_ink());
}

bool WhatIfView::draw(const Scene& scene) {
  const RunLayout& run = scene.summary().layout;
  if (ranks_ == 0) ranks_ = std::clamp(2 * scene.summary().ranks(), 2, kMostRanks);
  if (const auto outcome = planner_.poll()) {
    rows_ = outcome->result;
    error_ = outcome->error;
  }
  if (scene.plan && planned_ != std::pair(scene.plan, ranks_)) {
    planned_ = {scene.plan, ranks_};
    planner_.start([mask = scene.plan->mask, shape = run.shape,
                    topology = Topology{std::vector(ranks_, run.topology.ranks[0]), {}}] {
      std::vector<Row> rows;
      for (const auto& [name, strategy] : names_like(Strategy()))
        rows.push_back({strategy, evaluate_plan(make_plan(*mask, shape, topology, strategy), *mask,
                                                shape, topology)});
      return rows;
    });
  }
  panel("What if", "Predicted, not measured: this layer's recorded mask, planned again.", {0, 0},
        [&] {
          ImGui::SetNextItemWidth(static_cast<float>(16 * em()));
          ImGui::SliderInt("##ranks", &ranks_, 1, kMostRanks, "%d ranks", ImGuiSliderFlags_NoInput);
          ImGui::SameLine();
          paragraph("each like " + QString::fromStdString(run.devices[0]) +
                        (planner_.is_busy() ? ". Planning…" : ""),
                    faint_ink());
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
