#pragma once

#include "pipeline/job.hpp"
#include "sparsp/saved_run.hpp"

namespace sparsp {

/// All that one step of a run leaves for the next. docs/formats.md describes its file.
class RunState {
 public:
  /// Zeros, before the first step. `job` must outlast it. `origin` need not have a request.
  RunState(const VideoModel& model, const Job& job, SavedRun origin);

  /// Throws InvalidArgument, naming a difference, unless the file is of this run.
  void load(const std::filesystem::path& file);
  void save(const std::filesystem::path& file) const;

  /// For other processes. Those of another run are ignored.
  [[nodiscard]] std::string to_bytes() const;
  void take_bytes(std::string_view bytes);

  [[nodiscard]] bool is_finished() const { return steps_done == job_.size.steps; }

  Latents latents;
  Solver solver;
  int steps_done = 0;

 private:
  [[nodiscard]] std::size_t history_size(int done) const;

  const VideoModel& model_;
  const Job& job_;
  SavedRun origin_;
};

}  // namespace sparsp
