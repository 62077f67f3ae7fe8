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

void naming_flags(const std::function<void()>& work) {
  try {
    work();
  } catch (const InvalidArgument& error) {
    const std::string message = error.what();
    const std::string word = message.substr(0, message.find(' '));
    reject("{}{}", find_option(word) != nullptr || word == "from" ? "--" : "", message);
  }
}

void add_table_options(CLI::App* command, RunSettings* settings) {
  for (const Option& option : all_options()) {
    if (std::ranges::count(split(option.commands, ' '), command->get_name()) == 0) continue;
    const std::string flag = (option.name == "output" ? "-o,--" : "--") + option.name;
    const auto store = [&option, settings](const std::vector<std::string>& texts) {
      if (settings == nullptr) return;
      naming_flags([&] {
        option.reset(*settings);  // a stored run's LoRAs
        for (const std::string& text : texts) option.set(*settings, text);
      });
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

OptionValues given_options(const CLI::App& command, const std::vector<std::string>& others) {
  OptionValues values;
  for (const CLI::Option* option : command.get_options()) {
    const std::string& name = option->get_lnames()[0];
    if (option->empty() || (find_option(name) == nullptr && std::ranges::count(others, name) == 0))
      continue;
    values[name] =
        option->get_expected_min() == 0 ? std::vector<std::string>{"true"} : option->results();
  }
  return values;
}

void require_one_output(const CLI::App& command) {
  const std::vector<std::string>& values = command.get_option("-o")->results();
  require(std::ranges::adjacent_find(values, std::not_equal_to()) == values.end(),
          "-o is given more than once, but a run makes one video");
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
