#include <algorithm>

#include "ui/format.hpp"
#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

struct Bar {
  struct Part {
    double value = 0;
    QRgb colour = 0;
    QString text;
  };

  [[nodiscard]] double total() const {
    double sum = 0;
    for (const Part& part : parts) sum += part.value;
    return sum;
  }

  QString name;
  std::vector<Part> parts;
  QString text;
  bool is_predicted = false;
};

double widest(const std::vector<Bar>& bars, QString Bar::* text) {
  double width = 0;
  for (const Bar& bar : bars)
    width = std::max<double>(width, ImGui::CalcTextSize(qUtf8Printable(bar.*text)).x);
  return width + 0.6 * em();
}

void draw_bars(const std::vector<Bar>& bars) {
  const QRectF area = free_area();
  const double height = std::min(2.2 * em(), area.height() / static_cast<double>(bars.size()));
  const double left = area.left() + widest(bars, &Bar::name);
  const double scale = std::max(1.0, area.right() - left - widest(bars, &Bar::text)) /
                       std::max(std::ranges::max(bars, {}, &Bar::total).total(), 1e-9);
  double y = area.top() + height / 2;
  for (const Bar& bar : bars) {
    double x = left;
    for (const Bar::Part& part : bar.parts) {
      const QRectF shape(x, y - 0.33 * height, part.value * scale, 0.66 * height);
      bar.is_predicted ? hatch(shape, part.colour) : fill(shape, part.colour);
      if (is_pointed_at(shape))
        tooltip(bar.name + ": " + (part.text.isEmpty() ? bar.text : part.text));
      x = shape.right();
    }
    if (height >= 0.8 * em()) {
      label({area.left(), y}, bar.name, ink());
      label({x + 0.4 * em(), y}, bar.text, faint_ink());
    }
    y += height;
  }
}

QString name_of_rank(const RunSummary& run, int rank) {
  const char* pass = rank < run.ranks_of_first_pass() ? ", prompt" : ", negative";
  return QString("Rank %1").arg(rank) + (run.splits_guidance() ? pass : "");
}

void draw_times(const RunSummary& run, const Verdict& clip) {
  legend({{kLoading, "Loading, the prompt, and between steps"},
          {kComputing, "Computing"},
          {kWaiting, "Waiting"},
          {kDecoding, "Decoding"}});
  const auto part = [](double seconds, QRgb colour, const char* doing) {
    return Bar::Part{seconds, colour, format_seconds(seconds) + " " + doing};
  };
  std::vector<Bar> bars;
  for (int rank = 0; rank < run.ranks(); ++rank) {
    const double computing = run.by_rank[rank].computing;
    const double waiting = std::max(0.0, clip.passes - computing);
    bars.push_back({name_of_rank(run, rank),
                    {part(clip.reading, kLoading, "reading the prompt"),
                     part(clip.loading, kLoading, "loading, and between steps"),
                     part(computing, kComputing, "computing"), part(waiting, kWaiting, "waiting"),
                     part(clip.decoding, kDecoding, "decoding")},
                    format_seconds(clip.seconds()) + ", " + format_share(waiting / clip.seconds()) +
                        " waiting"});
  }
  if (run.ranks() > 1)
    bars.push_back({"One rank would",
                    {{clip.seconds_alone, faint_ink()}},
                    predicted(format_seconds(clip.seconds_alone)),
                    true});
  draw_bars(bars);
}

void draw_link(const RunSummary& run, int rank, QRectF row) {
  const double measured = run.layout.link_capacities[rank];
  const double capacity =
      measured > 0 ? measured : run.layout.topology.ranks[rank].link_bytes_per_second;
  if (row.height() > 2 * em()) {
    const RankSummary& own = run.by_rank[rank];
    const double mean =
        static_cast<double>(std::max(own.bytes_sent, own.bytes_received)) / run.seconds;
    label(row.topLeft(),
          QString("Rank %1: %2 in the mean, %3 of %4")
              .arg(rank)
              .arg(format_rate(mean), format_share(mean / capacity),
                   measured > 0 ? format_rate(capacity) : predicted(format_rate(capacity))),
          ink(), {0, 0});
    row.setTop(row.top() + 1.1 * em());
  }
  fill(row, themed(QPalette::AlternateBase));
  // Shorter stretches would show single layers, and nothing of the trend.
  const int points = std::clamp(static_cast<int>(run.steps.size()) * run.layout.layers / 2, 2, 60);
  const double stretch = run.seconds / points;
  const double width = row.width() / points;
  for (int point = 0; point < points; ++point) {
    const double sent = run.sent[rank].rate(point * stretch, (point + 1) * stretch);
    const double received = run.received[rank].rate(point * stretch, (point + 1) * stretch);
    const double rate = std::max(sent, received);
    const double height =
        rate > 0 ? std::clamp(row.height() * rate / capacity, 1.0, std::max(row.height(), 1.0)) : 0;
    const double x = row.left() + point * width;
    fill({x, row.bottom() - height, width, height}, kTraffic);
    if (is_pointed_at({x, row.top(), width, row.height()}))
      tooltip(QString("Rank %1 at %2\nSent %3\nReceived %4\nOf %5")
                  .arg(rank)
                  .arg(format_seconds(point * stretch), format_rate(sent), format_rate(received),
                       format_rate(capacity)));
  }
}

void draw_links(const RunSummary& run) {
  if (run.bytes_moved() == 0) {
    placeholder(
        run.splits_guidance()
            ? "Each rank takes one of the guidance passes whole,\nso attention needs no link."
            : "One rank sends nothing.");
    return;
  }
  const QRectF area = free_area();
  const double height = area.height() / run.ranks();
  for (int rank = 0; rank < run.ranks(); ++rank)
    draw_link(run, rank, {area.left(), area.top() + rank * height, area.width(), 0.9 * height});
}

void draw_totals(const RunSummary& run) {
  const auto moved = static_cast<double>(run.bytes_moved());
  const auto baseline = [&](const char* name, double bytes) {
    return Bar{name, {{bytes, kTraffic}}, predicted(format_bytes(bytes)), true};
  };
  const auto [ulysses, ring] = run.bytes_of_baselines();
  draw_bars({{"This run", {{moved, kTraffic}}, format_bytes(moved)},
             baseline("Ulysses would", ulysses),
             baseline("Ring would", ring)});
}

void draw_memory(const RunSummary& run) {
  std::vector<Bar> bars;
  for (int rank = 0; rank < run.ranks(); ++rank) {
    double most = 0;
    for (const StepSummary& step : run.steps) {
      if (!step.memory.empty()) most = std::max(most, static_cast<double>(step.memory[rank]));
    }
    bars.push_back({QString("Rank %1").arg(rank),
                    {{most, rank_colour(rank)}},
                    format_bytes(most) + " on " + name_of_card(run.layout.devices[rank])});
  }
  draw_bars(bars);
}

}  // namespace

void draw_overview(const Scene& scene) {
  const RunSummary& run = scene.summary();
  const QRectF area = free_area();
  const QSizeF upper(0.56 * area.width(), 0.6 * area.height());
  panel("Time", "Over the whole clip. Hatched bars and ≈ are predicted; the rest is measured.",
        upper, [&] {
          if (scene.verdict) draw_times(run, *scene.verdict);
        });
  ImGui::SameLine();
  panel("Links", "Traffic through the steps. The top is the capacity.", {0, upper.height()},
        [&] { draw_links(run); });
  panel("Traffic",
        run.splits_guidance() ? "Between ranks, with guidance split in all three."
                              : "Between ranks, in all.",
        {upper.width(), 0}, [&] { draw_totals(run); });
  ImGui::SameLine();
  panel("Memory", "Shared weights count for a device's first rank.", {0, 0},
        [&] { draw_memory(run); });
}

}  // namespace sparsp::ui
