#pragma once

#include <functional>
#include <map>

#include "sparsp/hardware.hpp"
#include "sparsp/model.hpp"

// The table behind the command line, the C API and the stored formats, for other front ends.

namespace sparsp {

/// All that a user chooses for a video.
struct RunSettings {
  std::filesystem::path model;  ///< Empty for the demo model.
  ModelFiles files;
  std::filesystem::path image;  ///< For read_inputs() to put into `request`, as the next three.
  Request request;
  Hardware hardware;
  std::filesystem::path last_image;
  std::filesystem::path video;
  std::filesystem::path extend;  ///< The output is this clip, and then the new frames.
  std::filesystem::path output;
  std::string codec;
  std::optional<int> crf;
  bool omits_metadata = false;
};

struct Option {
  enum class Kind : std::uint8_t { text, prompt, file, loras, integer, number, choice, flag };
  /// `media` are the pictures and videos to read and write, which takes SparSP::encoders.
  enum class Scope : std::uint8_t { model, request, hardware, media };
  enum class Effect : std::uint8_t {
    none,
    stored,  ///< A stored run keeps it, unless it has its default.
    result   ///< It changes the video, so a stored run keeps it, and resuming compares it.
  };

  std::string name;
  std::string help;
  std::string value_name;             ///< As in "FILE" or "auto|fp32|bf16".
  std::string label;                  ///< If set, forms list it among the advanced options.
  std::string commands = "generate";  ///< Those of the command line that take it.
  Effect effect = Effect::none;
  /// The range of a number, if they differ.
  double least = 0;
  double most = 0;
  /// If set, what a stored run meant that is older than the option.
  std::string if_absent;
  /// The options that follow from it, so that a stored run's values give way when it changes.
  std::string supersedes;

  Kind kind = Kind::text;
  Scope scope = Scope::request;
  std::vector<std::string> choices;
  /// Nothing if it is unset, and one for each LoRA.
  std::function<std::vector<std::string>(const RunSettings&)> get;
  /// Adds a LoRA, and replaces anything else. Throws InvalidArgument for a text that does not fit.
  std::function<void(RunSettings&, const std::string&)> set;
  std::function<void(RunSettings&)> reset;
};

[[nodiscard]] SPARSP_API const std::vector<Option>& all_options();
/// Null if there is none of that name.
[[nodiscard]] SPARSP_API const Option* find_option(const std::string& name);

/// By name, as Option::get() gives them.
using OptionValues = std::map<std::string, std::vector<std::string>>;

/// That of checkpoints, latents, videos' metadata, recordings and Studio's jobs.
constexpr int kFormatVersion = 2;

/// The settings of a run that was stored in that version, as it meant them. Throws InvalidArgument
/// for an option or a value that this release does not know.
[[nodiscard]] SPARSP_API RunSettings read_stored_settings(OptionValues values, int version);

}  // namespace sparsp
