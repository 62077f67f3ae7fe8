#include "pipeline/run_state.hpp"

#include <zlib.h>

#include "pipeline/saved_run_json.hpp"
#include "support/bytes.hpp"
#include "support/numbers.hpp"
#include "weights/safetensors.hpp"

namespace sparsp {
namespace {

constexpr const char* kWeightsKey = "sparsp_weights";

/// Tells one set of weights and LoRAs from another, wherever their files lie, without reading them.
std::string fingerprint_of(const VideoModel& model) {
  constexpr std::size_t kBytesOfEach = 64;
  uLong sum = 0;
  const auto add = [&](std::string_view bytes) {
    sum += crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()),
                   std::min(bytes.size(), kBytesOfEach));
  };
  for (const Checkpoint& expert : model.experts) {
    for (const auto& [name, tensor] : expert.tensors()) {
      add(tensor.bytes);
      for (const TensorChange& change : expert.changes_to(name)) {
        add(change.up.bytes);
        add(text_of_value(change.factor));
      }
    }
  }
  return fmt::format("{:x}", sum);
}

std::string shown(const Json& value) {
  constexpr std::size_t kLongest = 80;
  const std::string text = value.dump();
  return text.size() <= kLongest ? text : "a long text";
}

void require_same_video(const SavedRun& saved, const SavedRun& asked, const std::string& file) {
  const Json then = describe_saved_run(saved);
  const Json now = describe_saved_run(asked);
  for (const char* key : {"prompt", "negative_prompt", "width", "height", "frames", "steps",
                          "guidance", "guidance_2", "sampler", "shift", "seed", "sparsity"}) {
    require(then[key] == now[key], "{} is the checkpoint of another video: its {} is {}, not {}",
            file, key, shown(then[key]), shown(now[key]));
  }
  const Image* image = saved.request.image.get();
  const Image* other = asked.request.image.get();
  require(image == other || (image != nullptr && other != nullptr && image->rgb == other->rgb),
          "{} is the checkpoint of another video: its start image differs", file);
}

}  // namespace

RunState::RunState(const VideoModel& model, const Job& job, SavedRun origin)
    : latents(job.shape.grid, model.architecture.latents),
      solver(job.solver, job.size.steps),
      model_(model),
      job_(job),
      origin_(std::move(origin)) {
  origin_.request = job.completed.request;
}

std::size_t RunState::history_size(int done) const {
  return done == 0 || done == job_.size.steps ? 0
                                              : solver.history_samples() * latents.values().size();
}

void RunState::load(const std::filesystem::path& file) {
  const WeightFile contents(file);
  const std::optional<SavedRun> saved = saved_run_in(contents, file);
  if (!saved) reject("{} is not a checkpoint of SparSP's", file.string());
  require_same_video(*saved, origin_, file.string());
  require(contents.metadata.contains(kWeightsKey) &&
              contents.metadata.at(kWeightsKey) == fingerprint_of(model_),
          "{} was made with other weights or LoRAs than these; its model was {}", file.string(),
          saved->model.string());
  latents.load(file);
  steps_done = saved->steps_done;
  const auto history = contents.tensors.find("solver_history");
  solver.set_history(history == contents.tensors.end() ? std::vector<float>()
                                                       : history->second.floats());
  require(solver.history().size() == history_size(steps_done) && are_finite(solver.history()),
          "{} is a damaged checkpoint: its solver's history does not fit its latents",
          file.string());
}

void RunState::save(const std::filesystem::path& file) const {
  const std::vector<float> planes = latents.planes();
  NamedTensors tensors{{"latents", {"F32", latents.file_shape(), text_of_values(planes)}}};
  if (history_size(steps_done) > 0)
    tensors.push_back({"solver_history",
                       {"F32",
                        {solver.history_samples(), std::ssize(planes)},
                        text_of_values(solver.history())}});
  if (const auto& image = origin_.request.image)
    tensors.push_back(
        {"image", {"U8", {image->height, image->width, 3}, text_of_values(image->rgb)}});
  SavedRun run = origin_;
  run.steps_done = steps_done;
  try {
    PendingFile pending(file);
    write_safetensors(pending, tensors,
                      {{"format", "pt"},
                       {kLatentsVersionKey, std::to_string(kLatentsVersion)},
                       {kRunKey, describe_saved_run(run).dump()},
                       {kWeightsKey, fingerprint_of(model_)}});
    pending.commit();
  } catch (const InvalidArgument& error) {
    throw std::runtime_error(error.what());  // the path was good when the run began
  }
}

std::string RunState::to_bytes() const {
  if (steps_done == 0) return {};
  std::string bytes(text_of_value(steps_done));
  return bytes.append(text_of_values(latents.values())).append(text_of_values(solver.history()));
}

void RunState::take_bytes(std::string_view bytes) {
  if (bytes.size() < sizeof steps_done) return;
  const int done = value_in<int>(bytes);
  const std::vector<float> values = values_in<float>(bytes.substr(sizeof done));
  if (done > job_.size.steps || values.size() != latents.values().size() + history_size(done))
    return;
  const auto history = values.begin() + std::ssize(latents.values());
  std::copy(values.begin(), history, latents.values().begin());
  solver.set_history({history, values.end()});
  steps_done = done;
}

}  // namespace sparsp
