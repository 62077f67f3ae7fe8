#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ui/format.hpp"
#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

constexpr int kLanes = 4;
constexpr double kRowsOfRank = kLanes + 0.5;

QRgb colour_of(Activity activity) {
  switch (activity) {
    case Activity::wait:
      return kWaiting;
    case Activity::attention:
      return kComputing;
    case Activity::matmul:
      return mix(kComputing, qRgb(0, 0, 0), 0.45);
    case Activity::pack:
    case Activity::pointwise:
      return mix(kComputing, qRgb(255, 255, 255), 0.6);
    case Activity::choose_mask:
      return kSummaries;
    default:
      return kTraffic;
  }
}

QString describe(const Span& span) {
  QString text =
      QString("Rank %1, layer %2: %3, %4")
          .arg(span.rank)
          .arg(span.layer + 1)
          .arg(name_of(span.activity), format_seconds(span.end_seconds - span.begin_seconds));
  if (span.bytes > 0) text += ", " + format_bytes(static_cast<double>(span.bytes));
  return span.peer >= 0 ? text + QString(" from rank %1").arg(span.peer) : text;
}

void draw_lanes(const Scene& scene, const QRectF& area) {
  constexpr std::array kNames{"compute", "compute 2", "send", "receive"};
  const int ranks = scene.summary().ranks();
  const double height = area.height() / ranks / kRowsOfRank;
  for (int rank = 0; rank < ranks; ++rank) {
    const double top = area.top() + rank * kRowsOfRank * height;
    const bool is_dim =
        scene.facts.block >= 0 && ((scene.facts.fetchers | scene.facts.sites) >> rank & 1U) == 0;
    rank_badge({area.left() - 6.3 * em(), top + kLanes * height / 2}, rank,
               std::min(0.8 * em(), 2 * height), is_dim);
    for (int lane = 0; lane < kLanes; ++lane) {
      fill({area.left(), top + lane * height, area.width(), height - 1},
           themed(QPalette::AlternateBase));
      if (height >= 0.8 * em())
        label({area.left() - 0.4 * em(), top + (lane + 0.5) * height}, kNames.at(lane), faint_ink(),
              {1, 0.5});
    }
  }
}

void draw_spans(const Scene& scene, const QRectF& area, double begin, double length) {
  const double height = area.height() / scene.summary().ranks() / kRowsOfRank;
  // Of the spans that end in one pixel of a lane, only the first is drawn.
  std::vector<double> drawn_to(std::size_t{kLanes} * scene.summary().ranks(), -1);
  QStringList pointed;
  // A lane that waits while the other computes has lost nothing, so the second lane's work goes
  // over the first's waits, and under the first's own work.
  const auto depth = [](const Span* span) {
    return span->activity == Activity::wait ? 0 : span->lane == Lane::second_compute ? 1 : 2;
  };
  std::vector<const Span*> shown;
  for (const Span& span : scene.summary().steps[scene.step].spans) {
    if (span.end_seconds >= begin && span.begin_seconds <= begin + length) shown.push_back(&span);
  }
  std::ranges::stable_sort(shown, {}, depth);
  for (const Span* entry : shown) {
    const Span& span = *entry;
    const auto x_of = [&](double seconds) {
      return area.left() + area.width() * std::clamp((seconds - begin) / length, 0.0, 1.0);
    };
    const auto lane = static_cast<int>(span.lane);
    const QRectF shape(x_of(span.begin_seconds),
                       area.top() + (span.rank * kRowsOfRank + lane) * height,
                       x_of(span.end_seconds) - x_of(span.begin_seconds), height - 1);
    if (is_pointed_at(shape)) pointed << describe(span);
    if (std::floor(shape.right()) ==
        std::exchange(drawn_to[span.rank * kLanes + lane], std::floor(shape.right())))
      continue;
    fill({shape.topLeft(), QSizeF(std::max(shape.width() - 1, 1.0), shape.height())},
         colour_of(span.activity));
    if (depth(entry) == 1) fill(shape.translated(0, -height), themed(QPalette::AlternateBase));
  }
  if (!pointed.isEmpty()) tooltip(pointed.join('\n'));
}

}  // namespace

void TimelineView::draw(const Scene& scene) {
  panel(
      "Timeline",
      "Transfers that run beside compute cost no time; waits do. Scroll to zoom, drag to pan.",
      {0, 0}, [&] {
        legend({{colour_of(Activity::attention), "Attention"},
                {colour_of(Activity::matmul), "Matrix products"},
                {colour_of(Activity::pointwise), "Other kernels"},
                {kSummaries, "Mask, summaries and guard"},
                {kWaiting, "Waiting"},
                {kTraffic, "On the link"}});
        const StepSummary& step = scene.summary().steps[scene.step];
        // Where both passes run on the same ranks, a layer comes twice; this takes the first time.
        const int ranks_of_first = scene.summary().ranks_of_first_pass();
        double begin = std::numeric_limits<double>::max();
        double end = 0;
        for (const Span& span : step.spans) {
          if (!scene.shows_whole_step &&
              (span.layer != scene.layer || (span.pass > 0 && span.rank < ranks_of_first)))
            continue;
          begin = std::min(begin, span.begin_seconds);
          end = std::max(end, span.end_seconds);
        }
        if (end <= begin) {
          placeholder("This layer has not finished yet.");
          return;
        }
        QRectF area = free_area().adjusted(7.3 * em(), 0, 0, -1.2 * em());
        area.setHeight(std::min(area.height(), 2.2 * em() * kRowsOfRank * scene.summary().ranks()));
        const double moved = drag_in("lanes", area).x() / area.width() - scene.pan.x();
        const double within =
            is_pointed_at(area) ? (pointer_place().x() - area.left()) / area.width() : 0.5;
        const double anchor = shown_from_ + within * shown_length_;
        shown_length_ =
            std::clamp(shown_length_ * std::pow(0.8, wheel_in(area) + scene.zoom), 1e-5, 1.0);
        shown_from_ = std::clamp(anchor - (within + moved) * shown_length_, 0.0, 1 - shown_length_);
        draw_lanes(scene, area);
        draw_spans(scene, area, begin + shown_from_ * (end - begin), shown_length_ * (end - begin));
        for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
          label({area.left() + share * area.width(), area.bottom()},
                format_seconds((shown_from_ + share * shown_length_) * (end - begin)), faint_ink(),
                {share, 0});
        }
      });
}

}  // namespace sparsp::ui
