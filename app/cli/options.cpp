#include "options.hpp"

namespace sparsp::cli {

CLI::Option* add_path(CLI::App* command, const std::string& flag, std::filesystem::path& target,
                      const std::string& help) {
  const auto store = [&target, flag](const std::string& text) {
    require(!text.empty(), "{} needs a file name", flag);
    target = text;
  };
  return command->add_option_function<std::string>(flag, store, help)->type_name("FILE");
}

void add_json(CLI::App* command, bool& json) {
  command->add_flag("--json", json, "Print one JSON object on standard output");
}

void add_table_options(CLI::App* command, RunSettings& settings) {
  for (const Option& option : all_options()) {
    if (std::ranges::count(split(option.commands, ' '), command->get_name()) == 0) continue;
    const std::string flag = "--" + option.name;
    const auto store = [&](const std::vector<std::string>& texts) {
      try {
        option.reset(settings);  // a resumed run's LoRAs
        for (const std::string& text : texts) option.set(settings, text);
      } catch (const InvalidArgument& error) {
        const std::string_view message = error.what();
        reject("{}{}", message.starts_with(option.name) ? "--" : "", message);
      }
    };
    if (option.kind == Option::Kind::flag) {
      command->add_flag_callback(flag, [store] { store({"true"}); }, option.help);
    } else if (option.kind == Option::Kind::loras) {
      command->add_option_function<std::vector<std::string>>(flag, store, option.help)
          ->type_name(option.value_name)
          ->allow_extra_args(false)
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    } else {
      command
          ->add_option_function<std::string>(
              flag, [store](const std::string& text) { store({text}); }, option.help)
          ->type_name(option.value_name);
    }
  }
}

void add_video_options(CLI::App* command, VideoOptions& options) {
  add_table_options(command, options);
  add_path(command, "-o,--output", options.output,
           "The video: .mp4, .mov, .mkv, .webm, .gif, .png (one a frame) or .y4m");
  command->add_option("--codec", options.codec, "For .mp4, .mov and .mkv")->type_name("h264|hevc");
  command->add_flag("--no-metadata", options.omits_metadata,
                    "Keep the prompt and the settings out of the video");
  add_json(command, options.json);
}

void require_given_once(const CLI::App& command, std::initializer_list<const char*> flags) {
  for (const char* flag : flags) {
    const std::vector<std::string>& values = command.get_option(flag)->results();
    require(std::ranges::adjacent_find(values, std::not_equal_to()) == values.end(),
            "{} is given more than once, but a run makes one video", flag);
  }
}

std::vector<std::string> arguments_for(const CLI::App& command,
                                       const std::vector<std::string>& flags) {
  std::vector<std::string> words;
  for (const std::string& flag : flags) {
    const CLI::Option* option = command.get_option(flag);
    if (option->empty()) continue;
    words.push_back(flag);
    if (option->get_expected_min() == 0) continue;
    const std::string& value = option->results().back();
    words.push_back(value.starts_with('-') ? "./" + value : value);  // only a file's name can
  }
  return words;
}

}  // namespace sparsp::cli
