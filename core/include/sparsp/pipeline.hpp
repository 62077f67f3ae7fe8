#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sparsp/frame.hpp"
#include "sparsp/hardware.hpp"
#include "sparsp/memory_plan.hpp"
#include "sparsp/model.hpp"
#include "sparsp/telemetry.hpp"

namespace sparsp {

/// What SparSP stores as a video's comment, for `sparsp inspect` to show.
[[nodiscard]] SPARSP_API std::string request_as_json(const ModelInfo& model, const Request& request,
                                                     Precision precision);

enum class Stage : std::uint8_t { encode_text, load, denoise, decode };

struct Progress {
  Stage stage = Stage::encode_text;
  int done = 0;  ///< Layers, steps or frames, as suits the stage.
  int total = 0;
};

/// Any may be empty. What they throw ends the run, and passes to the caller.
struct Callbacks {
  /// These two are called on the thread that called generate().
  std::function<void(const Progress&)> on_progress;
  std::function<void(const Frame&)> on_frame;  ///< Without it, nothing is decoded.
  /// Asked from several threads at once, at least once a layer.
  std::function<bool()> should_cancel;
  /// If set, denoising is traced. Called on the thread that called generate(), many times a step.
  std::function<void(const Telemetry&)> on_telemetry;
  /// If set, each step decodes its guess at the first frame, whose index is then the step's.
  std::function<void(const Frame&)> on_preview;
  /// Called once, when the request has been accepted and before any work.
  std::function<void(const MemoryPlan&)> on_plan;
  /// Each of Report::warnings, as it arises, on the thread that called generate().
  std::function<void(const std::string&)> on_warning;
  /// For a model with sound: called once, after the last frame and on its thread.
  std::function<void(const Sound&)> on_sound;
};

struct StageSeconds {
  double encode_text = 0;  ///< Includes a start image.
  double load = 0;
  double denoise = 0;
  double decode = 0;  ///< Includes the time spent in on_frame.

  [[nodiscard]] double total() const { return encode_text + load + denoise + decode; }
};

struct Prediction {
  MemoryPlan memory;
  StageSeconds seconds;               ///< From the devices' nominal speeds.
  std::vector<std::string> warnings;  ///< Those that are known before any work.
};

/// What a run measured.
struct Report {
  StageSeconds seconds;
  int first_step = 0;  ///< Above 0 if the run went on from a checkpoint or a video.
  std::vector<double> step_seconds;
  /// [from][to]: bytes of Q, K, V and O, as the transport counted them.
  ByteMatrix traffic;
  std::uint64_t planned_bytes = 0;  ///< What the plans said that `traffic` would sum to.
  std::uint64_t mask_bytes = 0;     ///< Shared between ranks to choose masks; not in `traffic`.
  double density = 1;               ///< The share of block pairs computed, dense calls included.
  /// The share of attention mass that sampled rows kept, over the heads that were measured.
  std::optional<double> mean_kept_mass;
  std::optional<double> lowest_kept_mass;
  bool guidance_split = false;  ///< The two guidance passes ran on two halves of the ranks.
  /// [rank]. Weights that several ranks share count for the first of them.
  std::vector<std::uint64_t> peak_memory_bytes;
  /// The model's, the request's and the memory plan's, and files that could not be written.
  std::vector<std::string> warnings;
  std::vector<ModelFile> files;  ///< All that the run read.
  std::vector<Lora> loras;       ///< With the strength on each expert.
  /// The guard's: the relative error of a head's output on sampled rows, over all heads and calls.
  std::optional<double> mean_error;
  std::optional<double> highest_error;
  int cached_steps = 0;  ///< Those that took an earlier step's result.
};

/// As docs/formats.md describes it.
[[nodiscard]] SPARSP_API std::string report_as_json(const Report& report);

/// One of several videos.
struct BatchItem {
  Request request;
  Callbacks callbacks;
  /// Gets the report, or else what Pipeline::generate() would have thrown for this video alone.
  std::function<void(const Report&, std::exception_ptr)> on_end;
};

/// A model on some devices. Where there is room, the weights stay loaded between videos.
/// One thread uses a pipeline at a time.
class SPARSP_API Pipeline {
 public:
  /// Opens the devices and loads nothing yet. Throws InvalidArgument if they cannot be had.
  Pipeline(Model model, const Hardware& hardware);
  /// Under a launcher, this also keeps a process with another request out of the job, which
  /// otherwise ends when generate() finds the difference.
  Pipeline(Model model, const Hardware& hardware, const Request& first);
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  ~Pipeline();

  /// [rank]: a description for people.
  [[nodiscard]] std::vector<std::string> device_names() const;
  /// What joins the ranks: "staged", "peer", "peer and staged", "nccl", "sockets" or "none".
  [[nodiscard]] std::string transport_name() const;
  /// What generate() would take for that request. Never Precision::automatic.
  [[nodiscard]] Precision precision(const Request& request = {}) const;

  /// What generate() would take, with these callbacks, which are not called. Throws as generate()
  /// does before any work.
  [[nodiscard]] Prediction predict(const Request& request, const Callbacks& callbacks) const;

  /// Completes the request as Model::complete() does, and hands over frames as they are decoded.
  /// Throws InvalidArgument before any work, also if the run cannot fit, or Cancelled. The pipeline
  /// stays usable after either, unless its transport is TransportKind::nccl.
  Report generate(const Request& request, const Callbacks& callbacks);
  /// Makes the same videos in less time: experts change seldom, one video is decoded while the next
  /// is denoised, and each card takes its own if that is predicted to be faster. So different
  /// items' callbacks may run at once, on any thread. Only Cancelled ends the batch early.
  void generate(std::span<const BatchItem> batch);
  /// The last stage alone, for a file that Model::request_for() takes. Throws likewise.
  Report decode(const std::filesystem::path& latents, const Callbacks& callbacks);

 private:
  struct SPARSP_HIDDEN State;
  std::unique_ptr<State> state_;
};

}  // namespace sparsp
