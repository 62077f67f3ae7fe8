#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "sparsp/options.hpp"
#include "sparsp/pipeline.hpp"

// Each command takes what the parser read, and throws to fail.

namespace sparsp::cli {

struct VideoOptions : RunSettings {
  std::filesystem::path output;
  std::string codec;
  bool omits_metadata = false;
  bool json = false;
};

struct GenerateOptions : VideoOptions {
  [[nodiscard]] bool ends_with_latents() const {
    return output.empty() && !request.latents_file.empty();
  }

  std::filesystem::path prompt_file, report, recording;
  bool has_saved_run = false;  ///< The rest then starts out as that run's.
  /// The words of the command line that a checkpoint does not hold: for a video, and for the rest.
  std::vector<std::string> video_arguments, other_arguments;
  bool dry_run = false;
};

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

void generate(GenerateOptions options);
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
