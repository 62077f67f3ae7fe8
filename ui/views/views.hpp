#pragma once

#include "ui/jobs/background.hpp"
#include "ui/viewport/picture.hpp"
#include "ui/views/scene.hpp"

// Each view fills the free area of the current Dear ImGui window. All but the player need a run.

namespace sparsp::ui {

class PlayerView {
 public:
  void draw(const Scene& scene);

 private:
  std::array<Picture, 2> pictures_;
};

/// Each rank's time and memory, and each link's traffic, over the whole clip.
void draw_overview(const Scene& scene);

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
  std::array<double, 3> shares_{};  ///< Skipped, exact and fetched.
  QRectF shown_{0, 0, 1, 1};
};

class PlacementView {
 public:
  void draw(Scene& scene);

 private:
  void paint(const Scene& scene, int half);
  void draw_half(Scene& scene, int half, const QRectF& space);

  Picture frame_;
  std::array<Picture, 2> overlays_{Picture{{}, false}, {{}, false}};  ///< By guidance pass.
  qint64 shown_picture_ = 0;
  int shown_block_ = -1;
};

/// Says where the block under the pointer lives, is computed and is fetched.
void draw_block_facts(const Scene& scene);

/// The guard's error for each head of the layer.
void draw_errors(const Scene& scene);

class TimelineView {
 public:
  void draw(const Scene& scene);

 private:
  double shown_from_ = 0;  ///< As shares of the whole range.
  double shown_length_ = 1;
};

class WhatIfView {
 public:
  struct Row {
    QString name;
    QString meaning;
    double bytes = 0;
    double busiest_link_bytes = 0;
    double imbalance = 1;
    double seconds = 0;
  };

  /// Returns whether it is still planning.
  bool draw(const Scene& scene);
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }

 private:
  void draw_rows() const;

  std::pair<std::shared_ptr<const LayerPlan>, int> planned_;
  std::vector<Row> rows_;
  QString error_;
  Background<std::vector<Row>> planner_;
};

/// The viewport's contents.
struct Pages {
  /// Returns whether it wants another frame.
  bool draw(Scene& scene);

  PlayerView player;
  HeatmapView heatmap;
  PlacementView placement;
  TimelineView timeline;
  WhatIfView what_if;
};

}  // namespace sparsp::ui
