#include <QLineF>
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ui/format.hpp"
#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

struct Bar {
  QString name;
  double value = 0;
  QString text;
  QRgb colour = kGrey;
};

void draw_bars(const std::vector<Bar>& bars, double name_width, double text_width) {
  const QRectF area = free_area();
  const double height = std::min(1.5 * em(), area.height() / static_cast<double>(bars.size()));
  const double most = std::max(std::ranges::max(bars, {}, &Bar::value).value, 1.0);
  double y = area.top() + height / 2;
  for (const Bar& bar : bars) {
    const QRectF shape(area.left() + name_width, y - 0.3 * height,
                       std::max(1.0, (area.width() - name_width - text_width) * bar.value / most),
                       0.6 * height);
    fill(shape, bar.colour, 2);
    if (is_pointed_at({area.left(), y - height / 2, area.width(), height}))
      tooltip(bar.name + ": " + bar.text);
    if (height >= 0.8 * em()) {
      label({area.left(), y}, bar.name, ink());
      label({shape.right() + 0.4 * em(), y}, bar.text, faint_ink());
    }
    y += height;
  }
}

void draw_totals(const Scene& scene) {
  const RunLayout& run = scene.summary().layout;
  const auto moved = static_cast<double>(total_of(scene.summary().traffic_up_to(scene.step)));
  const auto baseline = [&](const char* name, std::uint64_t a_call) {
    const double bytes = static_cast<double>(a_call) * scene.summary().calls_up_to(scene.step);
    return Bar{name, bytes,
               format_bytes(bytes) +
                   (moved > 0 ? QString(", %1 times as much").arg(bytes / moved, 0, 'f', 2) : "")};
  };
  draw_bars({{"This run", moved, format_bytes(moved), kSky},
             baseline("Ulysses would", run.ulysses_bytes),
             baseline("Ring would", run.ring_bytes)},
            7.5 * em(), 14 * em());
}

double largest_of(const ByteMatrix& traffic) {
  std::uint64_t largest = 1;
  for (const auto& sent : traffic) largest = std::max(largest, std::ranges::max(sent));
  return static_cast<double>(largest);
}

void draw_links(const Scene& scene) {
  const RunSummary& run = scene.summary();
  const StepSummary& step = run.steps[scene.step];
  const double seconds = std::max(step.end_seconds - step.begin_seconds, 1e-9);
  const double most = largest_of(step.traffic);
  paragraph("Coloured by sender. The widest is " + format_rate(most / seconds) + ".", faint_ink());
  const QRectF area = free_area();
  const double radius = std::min(0.9 * em(), area.height() / run.ranks());
  const auto place_of = [&](int rank) {
    const double angle = 2 * std::numbers::pi * (rank - 0.5) / run.ranks();
    return area.center() +
           QPointF(std::sin(angle) * std::min(area.width() / 2 - radius, area.height()),
                   -std::cos(angle) * (area.height() / 2 - radius));
  };
  for (int pair = 0; pair < run.ranks() * static_cast<int>(step.traffic.size()); ++pair) {
    const int from = pair / run.ranks();
    const int to = pair % run.ranks();
    const auto bytes = static_cast<double>(step.traffic[from][to]);
    if (bytes == 0) continue;
    const QLineF unit = QLineF(place_of(from), place_of(to)).unitVector();
    const QPointF along(unit.dx(), unit.dy());
    const QPointF aside = QPointF(-along.y(), along.x()) * 0.3 * em();
    const QPointF tip = place_of(to) - 1.2 * radius * along + aside;
    const bool is_dim = scene.facts.block >= 0 && (from != run.layout.home[scene.facts.block] ||
                                                   (scene.facts.fetchers >> to & 1U) == 0);
    const QRgb colour = with_alpha(rank_colour(from), is_dim ? 0.2 : 0.9);
    const QPointF tail = place_of(from) + 1.2 * radius * along + aside;
    line(tail, tip - 0.55 * em() * along, colour, 1 + 0.25 * em() * bytes / most);
    arrowhead(tip, 0.6 * em() * along, colour);
    const QPointF offset = pointer_place() - tail;
    const double progress = QPointF::dotProduct(offset, along);
    if (progress > 0 && progress < QLineF(tail, tip).length() &&
        (offset - progress * along).manhattanLength() < 0.3 * em()) {
      tooltip(
          QString("Rank %1 to rank %2: %3").arg(from).arg(to).arg(format_rate(bytes / seconds)));
    }
  }
  for (int rank = 0; rank < run.ranks(); ++rank) {
    rank_badge(place_of(rank), rank, radius);
    if (QLineF(pointer_place(), place_of(rank)).length() < radius)
      tooltip(QString::fromStdString(run.layout.devices[rank]));
  }
}

void draw_matrix(const Scene& scene) {
  const ByteMatrix traffic = scene.summary().traffic_up_to(scene.step);
  const int ranks = scene.summary().ranks();
  const double most = largest_of(traffic);
  legend({{themed(QPalette::AlternateBase), "Nothing"}, {kBlue, format_bytes(most)}});
  const QRectF area = free_area().adjusted(1.6 * em(), 1.3 * em(), 0, 0);
  const QSizeF size = area.size() / ranks;
  for (int from = 0; from < ranks; ++from) {
    if (size.height() >= 0.8 * em()) {
      label({area.left() - 0.5 * em(), area.top() + (from + 0.5) * size.height()},
            QString::number(from), faint_ink(), {1, 0.5});
      label({area.left() + (from + 0.5) * size.width(), area.top() - 0.2 * em()},
            QString::number(from), faint_ink(), {0.5, 1});
    }
    for (int to = 0; to < ranks; ++to) {
      const auto bytes = static_cast<double>(traffic[from][to]);
      const QRectF cell(area.topLeft() + QPointF(to * size.width(), from * size.height()),
                        size - QSizeF(1, 1));
      const QRgb colour = mix(themed(QPalette::AlternateBase), kBlue, bytes / most);
      fill(cell, colour);
      if (bytes > 0 && size.width() > 4.6 * em())
        label(cell.center(), format_bytes(bytes),
              qGray(colour) > 140 ? qRgb(0, 0, 0) : qRgb(255, 255, 255), {0.5, 0.5});
      if (is_pointed_at(cell))
        tooltip(QString("Rank %1 to rank %2: %3").arg(from).arg(to).arg(format_bytes(bytes)));
    }
  }
}

void draw_rates(const Scene& scene) {
  const RunSummary& run = scene.summary();
  // Shorter stretches would show single layers, and nothing of the trend.
  const int points = std::clamp(static_cast<int>(run.steps.size()) * run.layout.layers / 2, 2, 60);
  const double stretch = run.seconds / points;
  const auto rate = [&](const RateHistory& history, int point) {
    return history.rate(point * stretch, (point + 1) * stretch);
  };
  double most = 1;
  for (int i = 0; i < points * run.ranks(); ++i)
    most = std::max(
        {most, rate(run.sent[i / points], i % points), rate(run.received[i / points], i % points)});
  legend({{kOrange, "Sent"}, {kSky, "Received, both up to " + format_rate(most)}});
  const QRectF area = free_area().adjusted(1.6 * em(), 0, 0, -1.1 * em());
  const double height = area.height() / run.ranks();
  for (int rank = 0; rank < run.ranks(); ++rank) {
    const QRectF row(area.left(), area.top() + rank * height, area.width(), height - 2);
    fill(row, themed(QPalette::AlternateBase));
    if (height >= 0.8 * em())
      label({row.left() - 0.5 * em(), row.center().y()}, QString::number(rank), faint_ink(),
            {1, 0.5});
    const double width = row.width() / points;
    for (int point = 0; point < points; ++point) {
      const double up = row.height() / 2 * rate(run.sent[rank], point) / most;
      const double down = row.height() / 2 * rate(run.received[rank], point) / most;
      fill({row.left() + point * width, row.center().y() - up, width, up}, kOrange);
      fill({row.left() + point * width, row.center().y(), width, down}, kSky);
    }
    if (!is_pointed_at(row)) continue;
    const int point = static_cast<int>((pointer_place().x() - row.left()) / width);
    tooltip(QString("Rank %1 at %2\nSent %3\nReceived %4")
                .arg(rank)
                .arg(format_seconds(point * stretch), format_rate(rate(run.sent[rank], point)),
                     format_rate(rate(run.received[rank], point))));
  }
  const double x = area.left() +
                   area.width() * run.steps[scene.step].end_seconds / std::max(run.seconds, 1e-9) -
                   1;
  line({x, area.top()}, {x, area.bottom()}, ink());
  label(area.bottomLeft(), "0", faint_ink(), {0, 0});
  label(area.bottomRight(), format_seconds(run.seconds), faint_ink(), {1, 0});
}

void draw_memory(const Scene& scene) {
  int step = scene.step;
  while (step > 0 && scene.summary().steps[step].memory.empty()) --step;
  std::vector<Bar> bars;
  for (const std::uint64_t bytes : scene.summary().steps[step].memory) {
    const auto rank = static_cast<int>(bars.size());
    bars.push_back({QString("Rank %1").arg(rank), static_cast<double>(bytes),
                    format_bytes(static_cast<double>(bytes)), rank_colour(rank)});
  }
  bars.empty() ? placeholder("After the first step") : draw_bars(bars, 4.2 * em(), 5.2 * em());
}

}  // namespace

void draw_traffic(Scene& scene) {
  const bool is_alone = scene.summary().ranks() == 1;
  const auto if_shared = [&](void (*draw)(const Scene&)) {
    return [&scene, is_alone, draw] {
      is_alone ? placeholder("One rank sends nothing.\nAsk for more ranks on the left.")
               : draw(scene);
    };
  };
  panel("Moved so far", "Queries, keys, values and results between ranks.", {0, 7.2 * em()},
        if_shared(draw_totals));
  const QRectF area = free_area();
  panel("Links", "Mean rates in this step.", {area.width() / 2, area.height() / 2},
        if_shared(draw_links));
  ImGui::SameLine();
  panel("From and to", "Rows send, columns receive.", {0, area.height() / 2},
        if_shared(draw_matrix));
  panel("Rates", "By rank, over the run.", {0.6 * area.width(), 0}, if_shared(draw_rates));
  ImGui::SameLine();
  panel("Memory", "Shared weights count for the first rank on a device.", {0, 0},
        [&] { draw_memory(scene); });
}

}  // namespace sparsp::ui
