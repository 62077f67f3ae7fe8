#pragma once

#include "ui/jobs/clip.hpp"
#include "ui/run/run_follower.hpp"
#include "ui/run/verdict.hpp"

namespace sparsp::ui {

/// Everything that one block has to do with, under the chosen heads.
struct BlockFacts {
  int block = -1;
  std::vector<double> attends;  ///< [key block]: the share of the heads in which it does.
  std::uint64_t sites = 0;      ///< One bit for each rank that computes it.
  std::uint64_t fetchers = 0;   ///< And for each that fetches its keys.
};

enum class Page : std::uint8_t { video, overview, blocks, timeline, what_if };

/// What the views show, and the choices that link them.
struct Scene {
  static constexpr int kAllHeads = -1;

  /// Starts on another run, or on none.
  void open_run(std::unique_ptr<RunFollower> follower);
  // Call these two with the run locked.
  /// Moves to the latest layer, if `follows_run`.
  void follow();
  /// Brings `plan` and `facts` up to date.
  void settle();

  [[nodiscard]] const RunSummary& summary() const { return run->summary(); }
  [[nodiscard]] bool has_run() const { return run && summary().seconds > 0; }
  /// The chosen heads, as the first and the end.
  [[nodiscard]] std::pair<int, int> head_range() const;
  /// The clip's frame at `time`, or else the preview.
  [[nodiscard]] QImage picture() const;

  Page page = Page::video;
  Clip clip;
  Clip other_clip;     ///< Shown beside it, if it has frames.
  double seconds = 0;  ///< Into both.
  QImage preview;
  bool is_preview_shared = false;
  QString notice;  ///< What the player says while there is no clip.

  std::unique_ptr<RunFollower> run;
  bool follows_run = true;
  int step = 0;
  int layer = 0;
  int head = kAllHeads;
  int time = 0;            ///< Along the grid of tokens.
  int pointed_block = -1;  ///< Set by a view in each frame in which the pointer is on a block.
  int pinned_block = -1;
  std::shared_ptr<const LayerPlan> plan;
  BlockFacts facts;
  std::optional<Verdict> verdict;

  bool groups_by_rank = false;
  bool shows_whole_step = false;
  int what_if_ranks = 0;  ///< 0 until the run is known.
  /// From the keys, for one frame: turns of the wheel, and shares of its size.
  double zoom = 0;
  QPointF pan;

 private:
  std::array<int, 3> plan_key_{-1};
  int facts_head_ = kAllHeads;
};

}  // namespace sparsp::ui
