#include "pipeline/run_state.hpp"

#include "pipeline/same_run.hpp"
#include "support/bytes.hpp"
#include "support/numbers.hpp"

namespace sparsp {

RunState::RunState(const VideoModel& model, const ResolvedRequest& resolved, StoredRun origin)
    : latents(model.architecture.empty_latents(resolved.shape.grid)),
      solver(resolved.solver, resolved.schedule, resolved.switch_step,
             resolved.completed.request.seed),
      cache(resolved.completed.request.step_cache.value_or(0), latents.values().size()),
      steps_done(resolved.schedule.first_step),
      model_(model),
      resolved_(resolved),
      origin_(std::move(origin)) {}

std::size_t RunState::history_size() const {
  return is_under_way() ? solver.history_samples() * latents.values().size() : 0;
}

StoredRun RunState::load(const std::filesystem::path& file) {
  const WeightFile contents(file);
  const std::optional<StoredRun> saved = stored_run_in(contents);
  if (!saved) reject("{} is not a checkpoint of SparSP's", file.string());
  require_same_run(*saved, origin_, model_, resolved_);
  if (saved->inputs.contains("noise")) origin_.inputs["noise"] = saved->inputs.at("noise");
  latents.load(file);
  steps_done = saved->steps_done;
  require(steps_done >= resolved_.schedule.first_step,
          "{} is a damaged checkpoint: it stops before its first step", file.string());
  const auto read = [&](const char* name, std::size_t size) {
    const auto tensor = contents.tensors.find(name);
    auto values = tensor == contents.tensors.end() ? std::vector<float>() : tensor->second.floats();
    require(values.size() == size && are_finite(values),
            "{} is a damaged checkpoint: its {} does not fit its latents", file.string(), name);
    return values;
  };
  solver.set_history(read("solver_history", history_size()));
  std::ranges::copy(read("step_cache", is_under_way() ? cache.state().size() : 0),
                    cache.state().begin());
  return *saved;
}

void RunState::write(PendingFile& file, bool may_be_shared) const {
  const std::vector<float> planes = latents.planes();
  NamedTensors tensors{{"latents", {"F32", latents.file_shape(), raw_bytes(planes)}}};
  const std::vector<float> audio = latents.audio_planes();
  if (!audio.empty())
    tensors.push_back({"audio_latents", {"F32", latents.audio_shape(), raw_bytes(audio)}});
  if (history_size() > 0)
    tensors.push_back({"solver_history",
                       {"F32",
                        {solver.history_samples(), std::ssize(latents.values())},
                        raw_bytes(solver.history())}});
  if (is_under_way() && cache.is_on())
    tensors.push_back(
        {"step_cache", {"F32", {std::ssize(cache.state())}, raw_bytes(cache.state())}});
  for (const auto& [name, image] :
       {std::pair("image", origin_.request.image), {"last_image", origin_.request.last_image}}) {
    if (image)
      tensors.push_back({name, {"U8", {image->height, image->width, 3}, raw_bytes(image->rgb)}});
  }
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
  if (!has_begun()) return {};
  std::string bytes(raw_bytes_of(steps_done));
  return bytes.append(raw_bytes(latents.values()))
      .append(raw_bytes(cache.state()))
      .append(raw_bytes(solver.history()));
}

void RunState::take_bytes(std::string_view bytes) {
  if (bytes.size() < sizeof steps_done) return;
  steps_done = value_in<int>(bytes);
  const std::vector<float> values = values_in<float>(bytes.substr(sizeof steps_done));
  if (steps_done < 0 || steps_done > resolved_.size.steps ||
      values.size() != latents.values().size() + cache.state().size() + history_size())
    throw std::runtime_error("rank 0 sent the state of another run");
  const auto cached = values.begin() + std::ssize(latents.values());
  const auto history = cached + std::ssize(cache.state());
  std::copy(values.begin(), cached, latents.values().begin());
  std::copy(cached, history, cache.state().begin());
  solver.set_history({history, values.end()});
}

}  // namespace sparsp
