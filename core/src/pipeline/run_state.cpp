#include "pipeline/run_state.hpp"

#include "pipeline/same_run.hpp"
#include "support/bytes.hpp"
#include "support/numbers.hpp"

namespace sparsp {

RunState::RunState(const VideoModel& model, const ResolvedRequest& resolved, StoredRun origin)
    : latents(resolved.shape.grid, model.architecture.latents),
      solver(resolved.solver, resolved.size.steps),
      model_(model),
      resolved_(resolved),
      origin_(std::move(origin)) {}

std::size_t RunState::history_size(int done) const {
  return done == 0 || done == resolved_.size.steps
             ? 0
             : solver.history_samples() * latents.values().size();
}

StoredRun RunState::load(const std::filesystem::path& file) {
  const WeightFile contents(file);
  const std::optional<StoredRun> saved = stored_run_in(contents);
  if (!saved) reject("{} is not a checkpoint of SparSP's", file.string());
  require_same_run(*saved, origin_, model_, resolved_);
  if (saved->inputs.contains("noise")) origin_.inputs["noise"] = saved->inputs.at("noise");
  latents.load(file);
  steps_done = saved->steps_done;
  const auto history = contents.tensors.find("solver_history");
  solver.set_history(history == contents.tensors.end() ? std::vector<float>()
                                                       : history->second.floats());
  require(solver.history().size() == history_size(steps_done) && are_finite(solver.history()),
          "{} is a damaged checkpoint: its solver's history does not fit its latents",
          file.string());
  return *saved;
}

void RunState::write(PendingFile& file, bool may_be_shared) const {
  const std::vector<float> planes = latents.planes();
  NamedTensors tensors{{"latents", {"F32", latents.file_shape(), raw_bytes(planes)}}};
  if (history_size(steps_done) > 0)
    tensors.push_back(
        {"solver_history",
         {"F32", {solver.history_samples(), std::ssize(planes)}, raw_bytes(solver.history())}});
  if (const auto& image = origin_.request.image)
    tensors.push_back({"image", {"U8", {image->height, image->width, 3}, raw_bytes(image->rgb)}});
  StoredRun run = origin_;
  run.steps_done = steps_done;
  write_stored_run(file, run, tensors, may_be_shared);
}

void RunState::save_checkpoint() const {
  PendingFile file(origin_.request.checkpoint_file);
  write(file, false);
  file.commit();
}

std::filesystem::path RunState::save_latents() const {
  PendingFile file(origin_.request.latents_file);
  write(file, true);
  if (!origin_.request.overwrite) return file.commit_keeping_old();
  file.commit();
  return {};
}

std::string RunState::to_bytes() const {
  if (steps_done == 0) return {};
  std::string bytes(raw_bytes_of(steps_done));
  return bytes.append(raw_bytes(latents.values())).append(raw_bytes(solver.history()));
}

void RunState::take_bytes(std::string_view bytes) {
  if (bytes.size() < sizeof steps_done) return;
  const int done = value_in<int>(bytes);
  const std::vector<float> values = values_in<float>(bytes.substr(sizeof done));
  if (done > resolved_.size.steps || values.size() != latents.values().size() + history_size(done))
    return;
  const auto history = values.begin() + std::ssize(latents.values());
  std::copy(values.begin(), history, latents.values().begin());
  solver.set_history({history, values.end()});
  steps_done = done;
}

}  // namespace sparsp
