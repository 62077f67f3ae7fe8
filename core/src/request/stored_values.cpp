#include "request/stored_values.hpp"

#include "request/version_1.hpp"
#include "sparsity/pattern_options.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

bool names_files(const Option& option) {
  return option.kind == Option::Kind::file || option.kind == Option::Kind::loras;
}

/// `rename` gives each file's new path.
OptionValues values_with_files(RunSettings settings, const auto& rename) {
  std::string& sparsity = settings.request.sparsity;
  if (const auto mask = sparsity_file(sparsity))
    sparsity = with_sparsity_file(sparsity, rename(*mask));
  OptionValues values = stored_values(settings);
  for (auto& [name, texts] : values) {
    if (!names_files(*find_option(name))) continue;
    for (std::string& text : texts) text = rename(text);
  }
  return values;
}

OptionValues values_without_places(const RunSettings& settings) {
  return values_with_files(settings, [](const std::filesystem::path&) { return "FILE"; });
}

}  // namespace

RunSettings settings_of(const Request& request) {
  const auto name_of = [](const auto& media) { return media ? media->name : ""; };
  return {.image = name_of(request.image),
          .request = request,
          .last_image = name_of(request.last_image),
          .video = name_of(request.video)};
}

OptionValues stored_values(const RunSettings& settings) {
  OptionValues values;
  for (const Option& option : all_options()) {
    const std::vector<std::string> texts = option.get(settings);
    const bool is_kept = option.effect == Option::Effect::result ||
                         (option.effect == Option::Effect::stored && texts != option.get({}));
    if (is_kept && !texts.empty()) values[option.name] = texts;
  }
  return values;
}

OptionValues shared_values(const RunSettings& settings) {
  return values_with_files(settings, [](const std::filesystem::path& path) {
    return path.has_filename() ? path.filename() : path.parent_path().filename();
  });
}

std::map<std::string, std::string> recorded_values(const RunSettings& settings) {
  std::map<std::string, std::string> values;
  for (const auto& [name, texts] : values_without_places(settings)) {
    const Option& option = *find_option(name);
    if (option.kind != Option::Kind::prompt && !names_files(option)) values[name] = texts[0];
  }
  return values;
}

OptionValues compared_values(const RunSettings& settings) {
  OptionValues values = values_without_places(settings);
  std::erase_if(values, [](const auto& entry) {
    const Option& option = *find_option(entry.first);
    // A picture from memory has no name, and a run may go on in a more exact precision.
    return option.scope != Option::Scope::request || option.effect != Option::Effect::result;
  });
  return values;
}

RunSettings read_stored_settings(OptionValues values, int version) {
  if (version == 1) version_1::migrate(values);
  for (const Option& option : all_options()) {
    if (!option.if_absent.empty()) values.insert({option.name, {option.if_absent}});
  }
  RunSettings settings;
  for (const auto& [name, texts] : values) {
    const Option* option = find_option(name);
    if (option == nullptr) reject("its option \"{}\" needs a later SparSP", name);
    for (const std::string& text : texts) option->set(settings, text);
  }
  return settings;
}

}  // namespace sparsp
