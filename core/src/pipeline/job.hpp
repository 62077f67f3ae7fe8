#pragma once

#include "models/wan/model.hpp"
#include "sampling/solver.hpp"
#include "sparsity/pattern.hpp"

namespace sparsp {

/// What of a request decides how much work it is.
struct VideoSize {
  /// Fills these fields of the request too, rounding them to the model's `stride` with a note.
  VideoSize(CompletedRequest& completed, const Request& defaults, const Axes& stride);

  [[nodiscard]] bool is_guided() const { return guidance > 1; }

  int width, height, frames, steps;
  double guidance;
  Axes grid{};
};

/// A request that has been checked against a model, with nothing left open.
struct Job {
  /// Throws InvalidArgument for a request that cannot be run.
  Job(const wan::Model& model, const Request& defaults, const Request& asked);

  CompletedRequest completed;
  VideoSize size;
  SolverConfig solver;
  VideoShape shape;
  Pattern pattern;
  std::vector<std::vector<int>>
      prompts;  ///< Token ids: the prompt, then the negative one if guided.
};

}  // namespace sparsp
