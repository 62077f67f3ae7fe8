#pragma once

#include "sparsp/options.hpp"
#include "sparsp/pipeline.hpp"

// From options to video files, as `sparsp generate` does it.

namespace sparsp {

/// One video to make.
struct Job : RunSettings {
  /// Fills in {seed}, {index}, {prompt} and {image}.
  [[nodiscard]] SPARSP_API std::filesystem::path named(const std::filesystem::path& pattern) const;
  /// All that it reads, but for the model.
  [[nodiscard]] SPARSP_API std::vector<ModelFile> inputs() const;

  int index = 1;                   ///< Its place in the batch.
  std::vector<ModelFile> sources;  ///< The files that its options came from.
  std::string recipe;  ///< For `from`: what that video's request has, and no option replaced.
};

/// Takes the options of the table, and `from`, `jobs` and `prompt-file`. Gives a job for each
/// prompt, image and seed. They change `base`, which may be a stored run. Throws InvalidArgument.
[[nodiscard]] SPARSP_API std::vector<Job> list_jobs(const OptionValues& options,
                                                    const RunSettings& base = {});

/// Reads the pictures and videos that the settings name into their request.
SPARSP_API void read_inputs(RunSettings& settings, const ModelInfo& model);

/// The request of a job that has read its inputs. Throws InvalidArgument if it is to make a video
/// again, and one of its files has other contents than it had then.
[[nodiscard]] SPARSP_API CompletedRequest complete_job(const Job& job, const Model& model);

/// Writes a run's frames as its settings say: with the request, and behind any clip that they
/// extend.
class SPARSP_API ClipWriter {
 public:
  /// `request_json` is from request_as_json(). Throws as VideoWriter does.
  ClipWriter(const RunSettings& settings, const Model& model, const CompletedRequest& completed,
             const std::string& request_json);
  ClipWriter(const ClipWriter&) = delete;
  ClipWriter& operator=(const ClipWriter&) = delete;
  ~ClipWriter();

  /// Lets a card that decodes encode too, if the plan leaves it room.
  void follow(const MemoryPlan& plan);
  /// Sets `on_frame` and `on_sound` to write here.
  void receive(Callbacks& callbacks);
  /// Returns a warning if an earlier clip was moved aside, or the format has lost the sound.
  std::optional<std::string> finish();
  [[nodiscard]] std::string encoder() const;
  /// `request_json` with what only shapes the file, as its comment has it.
  [[nodiscard]] const std::string& request() const;

 private:
  struct SPARSP_HIDDEN State;
  std::unique_ptr<State> state_;
};

struct JobResult {
  enum class Status : std::uint8_t { made, skipped, checked, failed };

  Status status = Status::made;
  std::exception_ptr failure;
  Report report;  ///< Of a job that was only checked, the predicted seconds and the warnings.
  std::string encoder;
};

/// Any may be empty. They and the jobs' own Callbacks are called one at a time, on any thread.
struct JobCallbacks {
  /// Gives the job's callbacks. `on_frame`, `on_sound` and `should_cancel` are not among them.
  std::function<Callbacks(const Job&, const Model&, const CompletedRequest&, const Pipeline&)>
      on_start;
  /// Just before the video appears, for files that must be there whenever it is.
  std::function<void(const Job&, const JobResult&)> on_made;
  std::function<void(const Job&, const JobResult&)> on_end;
  std::function<void(const PullProgress&)> on_pull;
  std::function<bool()> should_cancel;  ///< Asked from several threads at once.
};

/// Makes the videos that are not there yet, and goes on with those that were interrupted. A job
/// that fails does not stop the rest. Throws Cancelled, or InvalidArgument before any work.
SPARSP_API void run_jobs(std::span<const Job> jobs, const JobCallbacks& callbacks,
                         bool only_checks = false);

/// As docs/formats.md describes it.
[[nodiscard]] SPARSP_API std::string result_as_json(const Job& job, const JobResult& result);

}  // namespace sparsp
