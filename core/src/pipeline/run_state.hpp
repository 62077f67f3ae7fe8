#pragma once

#include "pipeline/stored_run.hpp"
#include "request/resolved_request.hpp"
#include "sampling/solver.hpp"
#include "sampling/step_cache.hpp"

namespace sparsp {

/// All that one step of a run leaves for the next. docs/formats.md describes its file.
class RunState {
 public:
  /// Zeros, before the first step. `resolved` must outlast it. `origin` describes it for its files.
  RunState(const VideoModel& model, const ResolvedRequest& resolved, StoredRun origin);

  /// Returns the run as it was stored. Throws InvalidArgument, naming a difference, unless
  /// the file is of this run.
  StoredRun load(const std::filesystem::path& file);
  void save_checkpoint() const;
  /// Returns where other latents of that name were moved to, if anywhere.
  [[nodiscard]] std::filesystem::path save_latents() const;

  /// For the other processes of the job.
  [[nodiscard]] std::string to_bytes() const;
  void take_bytes(std::string_view bytes);

  [[nodiscard]] const RunSettings& settings() const { return origin_; }
  [[nodiscard]] bool has_begun() const { return steps_done > resolved_.schedule.first_step; }
  [[nodiscard]] bool is_finished() const { return steps_done == resolved_.size.steps; }

  Latents latents;
  Solver solver;
  StepCache cache;
  int steps_done;

 private:
  /// Only then is there more to keep than the latents.
  [[nodiscard]] bool is_under_way() const { return has_begun() && !is_finished(); }
  [[nodiscard]] std::size_t history_size() const;
  void write(PendingFile& file, bool may_be_shared) const;

  const VideoModel& model_;
  const ResolvedRequest& resolved_;
  StoredRun origin_;
};

}  // namespace sparsp
