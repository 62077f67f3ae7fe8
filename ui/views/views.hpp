#pragma once

#include "ui/jobs/background.hpp"
#include "ui/viewport/picture.hpp"
#include "ui/views/scene.hpp"

// Each view fills the free area of the current Dear ImGui window. All but the player need a run.

namespace sparsp::ui {

class PlayerView {
 public:
  /// Returns whether it is playing.
  bool draw(Scene& scene);

 private:
  std::array<Picture, 2> pictures_;
  double spare_seconds_ = 0;
};

void draw_traffic(Scene& scene);

class HeatmapView {
 public:
  void draw(Scene& scene);
  [[nodiscard]] const QImage& image() const { return picture_.image; }

 private:
  void paint(const Scene& scene);
  void point(Scene& scene, QPointF cell) const;

  Picture picture_{{}, false};
  std::shared_ptr<const LayerPlan> painted_plan_;
  std::tuple<int, bool, QRgb> painted_as_;
  std::vector<int> order_;          ///< The block in each row and column.
  std::array<double, 3> shares_{};  ///< Skipped, local and fetched.
  bool groups_by_rank_ = false;
  QRectF shown_{0, 0, 1, 1};
};

class PlacementView {
 public:
  void draw(Scene& scene);

 private:
  void paint(const Scene& scene, int time);

  Picture frame_;
  Picture overlay_{{}, false};
  qint64 shown_picture_ = 0;
  int shown_block_ = -1;
};

/// Says where the block under the pointer lives, is computed and is fetched.
void draw_block_facts(const Scene& scene);

class TimelineView {
 public:
  void draw(const Scene& scene);

 private:
  bool shows_step_ = false;
  double shown_from_ = 0;  ///< As shares of the whole range.
  double shown_length_ = 1;
};

class WhatIfView {
 public:
  struct Row {
    Strategy strategy = Strategy::automatic;
    PlanCost cost;
  };

  /// Returns whether it is still planning.
  bool draw(const Scene& scene);
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }

 private:
  void draw_rows() const;

  int ranks_ = 0;
  std::pair<std::shared_ptr<const LayerPlan>, int> planned_;
  std::vector<Row> rows_;
  QString error_;
  Background<std::vector<Row>> planner_;
};

enum class Page : std::uint8_t { video, traffic, blocks, timeline, what_if };

/// The viewport's contents.
struct Pages {
  /// Returns whether it wants another frame.
  bool draw(Scene& scene);

  Page shown = Page::video;
  PlayerView player;
  HeatmapView heatmap;
  PlacementView placement;
  TimelineView timeline;
  WhatIfView what_if;
};

}  // namespace sparsp::ui
