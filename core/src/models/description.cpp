#include "models/description.hpp"

#include "support/config.hpp"
#include "support/require.hpp"

namespace sparsp {

void read_description(const std::filesystem::path& folder, ModelInfo& info) {
  constexpr int kVersion = 1;
  std::error_code error;
  if (!std::filesystem::exists(folder / "sparsp.json", error)) return;
  const Config file(folder / "sparsp.json");
  const int version = file.size("version", 1);
  require(version <= kVersion, "{} has version {}; update SparSP, which reads up to {}",
          file.origin(), version, kVersion);
  file.allow_only({"version", "name", "note", "example_prompt", "defaults", "vocabulary"});
  info.name = file.get("name", info.name);
  info.note = file.get("note", info.note);
  info.example_prompt = file.get("example_prompt", info.example_prompt);
  const Config defaults = file.section("defaults");
  defaults.allow_only({"width", "height", "frames", "fps", "steps", "guidance"});
  Request& request = info.defaults;
  for (const auto& [key, value] :
       {std::pair("width", &request.width), std::pair("height", &request.height),
        std::pair("frames", &request.frames), std::pair("fps", &request.fps),
        std::pair("steps", &request.steps)}) {
    if (defaults.has(key)) *value = defaults.size(key, 1);
  }
  if (defaults.has("guidance")) request.guidance = defaults.get("guidance", 1.0);
  const Config vocabulary = file.section("vocabulary");
  for (const std::string& name : vocabulary.keys()) {
    info.vocabulary.push_back({name, vocabulary.get<std::vector<std::string>>(name, {})});
  }
}

}  // namespace sparsp
