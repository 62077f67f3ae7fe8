#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ui/format.hpp"
#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

/// In how many of the heads a row keeps each key: at the rank that computes it, and from elsewhere.
std::vector<std::array<int, 2>> count_row(const LayerPlan& layer, std::pair<int, int> heads,
                                          int query) {
  const Plan& plan = layer.plan;
  const bool is_split = std::ranges::count(plan.split_rows, query) > 0;
  std::vector<std::array<int, 2>> counts(plan.home.size());
  for (int head = heads.first; head < heads.second; ++head) {
    const std::span<const std::uint64_t> row = layer.mask->row(head, query);
    for (int word = 0; word < std::ssize(row); ++word) {
      for (std::uint64_t bits = row[word]; bits != 0; bits &= bits - 1) {
        const int key = 64 * word + std::countr_zero(bits);
        ++counts[key][plan.site[head][is_split ? key : query] == plan.home[key] ? 0 : 1];
      }
    }
  }
  return counts;
}

QRgb colour_of_skipped(const Scene& scene) {
  return mix(themed(QPalette::AlternateBase), kSummaries, scene.summary().summarises() ? 0.3 : 0);
}

QString name_of_skipped(const Scene& scene) {
  return scene.summary().summarises() ? "Summarised" : "Skipped";
}

}  // namespace

void HeatmapView::paint(const Scene& scene) {
  const QRgb skipped = colour_of_skipped(scene);
  const std::tuple wanted(scene.head, scene.groups_by_rank, skipped);
  if (painted_plan_ == scene.plan && painted_as_ == wanted) return;
  painted_plan_ = scene.plan;
  painted_as_ = wanted;
  const int blocks = scene.summary().blocks();
  order_.resize(blocks);
  std::iota(order_.begin(), order_.end(), 0);
  if (scene.groups_by_rank)
    std::ranges::stable_sort(order_, {}, [&](int block) { return scene.plan->plan.home[block]; });

  const int heads = scene.head_range().second - scene.head_range().first;
  const auto channel = [&](int (*of)(QRgb), const std::array<int, 2>& count) {
    return static_cast<uchar>(((heads - count[0] - count[1]) * of(skipped) +
                               count[0] * of(kComputing) + count[1] * of(kTraffic)) /
                              heads);
  };
  picture_.image = QImage(blocks, blocks, QImage::Format_RGBA8888);
  std::array<double, 2> kept{};
  for (int row = 0; row < blocks; ++row) {
    const auto counts = count_row(*scene.plan, scene.head_range(), order_[row]);
    uchar* pixel = picture_.image.scanLine(row);
    for (const int key : order_) {
      pixel = std::ranges::copy(std::array{channel(qRed, counts[key]), channel(qGreen, counts[key]),
                                           channel(qBlue, counts[key]), uchar{255}},
                                pixel)
                  .out;
      kept = {kept[0] + counts[key][0], kept[1] + counts[key][1]};
    }
  }
  const double pairs = 1.0 * heads * blocks * blocks;
  shares_ = {1 - (kept[0] + kept[1]) / pairs, kept[0] / pairs, kept[1] / pairs};
}

void HeatmapView::point(Scene& scene, QPointF cell) const {
  const auto block_at = [&](double place) {
    return order_[std::clamp<std::size_t>(
        static_cast<std::size_t>(place * static_cast<double>(order_.size())), 0,
        order_.size() - 1)];
  };
  const int query = scene.pointed_block = block_at(cell.y());
  const int key = block_at(cell.x());
  const auto [local, fetched] = count_row(*scene.plan, scene.head_range(), query)[key];
  const QString state = scene.head != Scene::kAllHeads
                            ? local > 0     ? "Exact"
                              : fetched > 0 ? "Exact, and fetched"
                                            : name_of_skipped(scene)
                            : QString("Heads: %1 exact, %2 exact and fetched, %3 %4")
                                  .arg(local)
                                  .arg(fetched)
                                  .arg(scene.head_range().second - local - fetched)
                                  .arg(name_of_skipped(scene).toLower());
  tooltip(
      QString("Queries of block %1, keys of block %2\n%3").arg(query + 1).arg(key + 1).arg(state));
  if (ImGui::IsMouseReleased(0) && ImGui::GetMouseDragDelta(0).x == 0 &&
      ImGui::GetMouseDragDelta(0).y == 0) {
    scene.pinned_block = scene.pinned_block == query ? -1 : query;
  }
}

void HeatmapView::draw(Scene& scene) {
  if (!scene.plan) {
    placeholder("No mask is recorded for this layer.\nTry an earlier layer or step.");
    return;
  }
  paint(scene);
  const auto entry = [&](QRgb colour, const QString& name, int index) {
    return std::pair(colour, name + " " + format_share(shares_[index]));
  };
  legend({entry(kComputing, "Exact", 1), entry(kTraffic, "Exact and fetched", 2),
          entry(colour_of_skipped(scene), name_of_skipped(scene), 0)});

  const double edge = 0.6 * em();
  const QRectF area = fit({1, 1}, free_area().adjusted(edge, edge, 0, 0));
  const QPointF moved = drag_in("map", area) / area.width() - scene.pan;
  const QPointF within =
      is_pointed_at(area) ? (pointer_place() - area.topLeft()) / area.width() : QPointF(0.5, 0.5);
  const QPointF cell = shown_.topLeft() + within * shown_.width();
  const double least = std::min(1.0, 8.0 / static_cast<double>(order_.size()));
  const double side =
      std::clamp(shown_.width() * std::pow(0.8, wheel_in(area) + scene.zoom), least, 1.0);
  const QPointF origin = cell - (within + moved) * side;
  shown_ = {std::clamp(origin.x(), 0.0, 1 - side), std::clamp(origin.y(), 0.0, 1 - side), side,
            side};
  if (is_pointed_at(area)) point(scene, cell);
  draw_picture(picture_, area, shown_);

  // Along both edges, each block's home.
  const double size = area.width() / shown_.width() / static_cast<double>(order_.size());
  for (int place = 0; place < std::ssize(order_); ++place) {
    const QPointF corner = area.topLeft() + QPointF(place, place) * size -
                           shown_.topLeft() * area.width() / shown_.width();
    const QRgb colour = rank_colour(scene.plan->plan.home[order_[place]]);
    const QRectF row = QRectF(area.left(), corner.y(), area.width(), size).intersected(area);
    const QRectF column = QRectF(corner.x(), area.top(), size, area.height()).intersected(area);
    fill({area.left() - edge, row.top(), 0.7 * edge, row.height()}, colour);
    fill({column.left(), area.top() - edge, column.width(), 0.7 * edge}, colour);
    if (order_[place] != scene.facts.block) continue;
    for (const QRectF& band : {row, column}) {
      if (!band.isEmpty()) outline(band, ink());
    }
  }
}

}  // namespace sparsp::ui
