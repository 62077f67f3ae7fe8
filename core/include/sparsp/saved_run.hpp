#pragma once

#include "sparsp/pipeline.hpp"

namespace sparsp {

/// What it takes to go on from a checkpoint: open that model, and generate that request.
struct SavedRun {
  std::filesystem::path model;  ///< Empty for latents from another computer.
  ModelFiles files;
  Request request;  ///< Complete, with `checkpoint_file` naming the file that was read.
  Precision precision = Precision::automatic;  ///< That of the steps so far, if known.
  int steps_done = 0;
};

/// Reads what Request::checkpoint_file or Request::latents_file received. Nothing for another
/// program's safetensors file. Throws InvalidArgument if it is damaged, or of a later version.
[[nodiscard]] SPARSP_API std::optional<SavedRun> read_saved_run(const std::filesystem::path& file);

}  // namespace sparsp
