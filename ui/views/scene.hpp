#pragma once

#include "ui/jobs/clip.hpp"
#include "ui/run/run_follower.hpp"

namespace sparsp::ui {

/// Everything that one block has to do with, under the chosen heads.
struct BlockFacts {
  int block = -1;
  std::vector<double> attends;  ///< [key block]: the share of the heads in which it does.
  std::uint64_t sites = 0;      ///< One bit for each rank that computes it.
  std::uint64_t fetchers = 0;   ///< And for each that fetches its keys.
};

/// What the views show, and the choices that link them.
struct Scene {
  static constexpr int kAllHeads = -1;

  /// Starts on another run, or on none.
  void open_run(std::unique_ptr<RunFollower> follower);
  /// Brings `plan` and `facts` up to date. Call it with the run locked.
  void settle();

  [[nodiscard]] const RunSummary& summary() const { return run->summary(); }
  [[nodiscard]] bool has_run() const { return run && !summary().steps.empty(); }
  /// The chosen heads, as the first and the end.
  [[nodiscard]] std::pair<int, int> head_range() const;
  /// The clip's frame, or else the preview.
  [[nodiscard]] QImage picture() const;

  Clip clip;
  Clip other_clip;  ///< Shown beside it, if it has frames.
  QImage preview;
  bool is_preview_shared = false;
  QString notice;  ///< What the player says while there is no clip.
  int frame = 0;
  bool is_playing = true;
  bool loops = true;

  std::unique_ptr<RunFollower> run;
  bool follows_run = true;
  int step = 0;
  int layer = 0;
  int head = kAllHeads;
  int pointed_block = -1;  ///< Set by a view in each frame in which the pointer is on a block.
  int pinned_block = -1;
  std::shared_ptr<const LayerPlan> plan;
  BlockFacts facts;

 private:
  std::array<int, 3> plan_key_{-1};
  int facts_head_ = kAllHeads;
};

}  // namespace sparsp::ui
