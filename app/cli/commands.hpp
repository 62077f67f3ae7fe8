#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "sparsp/jobs.hpp"

// Each command takes what the parser read, and throws to fail.

namespace sparsp::cli {

struct VideoOptions : RunSettings {
  bool json = false;
};

/// What of `generate` is the command line's own.
struct GenerateOptions {
  std::filesystem::path report, recording;
  bool has_saved_run = false;  ///< The job then started out as that run.
  /// The words of the command line that a checkpoint does not hold: for a video, and for the rest.
  std::vector<std::string> video_arguments, other_arguments;
  bool dry_run = false;
  bool json = false;
};

/// The video, or the latents where a run ends with them.
[[nodiscard]] inline const std::filesystem::path& result_file(const RunSettings& settings) {
  return settings.output.empty() ? settings.request.latents_file : settings.output;
}

struct PlanOptions : RunSettings {
  std::filesystem::path mask, topology;
  std::string gpus;
  std::optional<Strategy> strategy;
  std::optional<int> ranks, heads, step;
  AttentionShape shape;
  bool json = false;
};

struct BenchOptions : RunSettings {
  std::string kind;
  std::string shape = "wan-1.3b-480p";
  std::filesystem::path mask, recording;
  std::optional<double> density;
  std::optional<int> layers;

  bool skips_rivals = false;
  bool json = false;
};

struct InspectOptions : RunSettings {
  std::filesystem::path trace;
  bool json = false;
};

/// The output, if any, shows the two side by side.
struct CompareOptions : VideoOptions {
  std::filesystem::path a, b;
};

void generate(Job job, const GenerateOptions& options);
void generate_batch(std::span<const Job> jobs, const GenerateOptions& options);
void decode(const std::filesystem::path& latents, VideoOptions options);
void plan(PlanOptions options);
void bench(const BenchOptions& options);
void inspect(const InspectOptions& options);
void compare(const CompareOptions& options);
void pull_model(const std::string& id, bool json);
void list_devices(const Hardware& hardware, bool json);
void examine(const Hardware& hardware, bool json);

/// `model`, or the built-in demo model's folder if that is empty.
[[nodiscard]] std::string model_or_demo(const std::string& model);
/// These two pull what is named by a hub id, and show the progress.
void locate_all(RunSettings& options);
[[nodiscard]] Model open_model(const RunSettings& options);

}  // namespace sparsp::cli
