#include "manual.hpp"

#include <fmt/format.h>

#include <cmath>

#include "sparsp/options.hpp"
#include "support/strings.hpp"

namespace sparsp::cli {
namespace {

std::vector<const CLI::App*> shown_commands(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* command) { return !command->get_group().empty(); });
}

std::vector<std::string> flags_of(const CLI::Option& option) {
  std::vector<std::string> flags;
  for (const std::string& name : option.get_snames()) flags.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flags.push_back("--" + name);
  return flags;
}

std::string as_roff(const std::string& text) { return "\\&" + replace_all(text, "-", "\\-"); }

/// Empty unless the value is one of a few words.
std::string choices_of(const CLI::Option& option) {
  const std::string kind = option.get_type_name();
  const bool is_list = kind.find('|') != std::string::npos && std::islower(kind[0]) != 0;
  return is_list ? replace_all(kind, "|", " ") : "";
}

}  // namespace

void print_options_page(const CLI::App& app) {
  fmt::print(
      "# Options\n\n`sparsp options-page` writes this page. Sizes and sampling default to the "
      "model's own.\n"
      "A stored run keeps the options that are marked, and resuming compares those that change the "
      "result.\n"
      "[The command line](command-line.md) has the other commands.\n\n"
      "| Option of `generate` | Meaning | Range | Stored |\n|---|---|---|---|\n");
  constexpr std::array kEffects{"", "Yes", "Changes the result"};
  for (const CLI::Option* option : app.get_subcommand("generate")->get_options()) {
    if (option == app.get_subcommand("generate")->get_help_ptr()) continue;
    const Option* known = find_option(option->get_lnames()[0]);
    const Option row = known != nullptr ? *known : Option();
    const std::string value = option->get_expected_min() > 0 ? " " + option->get_type_name() : "";
    const bool has_range =
        row.scope == Option::Scope::request && row.least != row.most && std::isfinite(row.most);
    fmt::print("| `{}{}` | {} | {} | {} |\n", fmt::join(flags_of(*option), ", "),
               replace_all(value, "|", "\\|"), option->get_description(),
               has_range ? fmt::format("{} to {}", row.least, row.most) : "",
               kEffects.at(static_cast<std::size_t>(row.effect)));
  }
}

void print_man_page(const CLI::App& app) {
  fmt::print(
      ".TH SPARSP 1 \"\" \"SparSP {}\"\n.SH NAME\nsparsp \\- generate video on one or more GPUs\n"
      ".SH SYNOPSIS\n.B sparsp\n.I COMMAND\n[\\fIOPTIONS\\fR]\n.SH DESCRIPTION\n{}\n.SH COMMANDS\n",
      SPARSP_VERSION, as_roff(app.get_description()));
  for (const CLI::App* command : shown_commands(app)) {
    fmt::print(".SS {}\n{}\n", command->get_name(), as_roff(command->get_description()));
    for (const CLI::Option* option : command->get_options()) {
      fmt::print(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n",
                 as_roff(fmt::to_string(fmt::join(flags_of(*option), ", "))),
                 as_roff(option->get_expected_min() > 0 ? option->get_type_name() : ""),
                 as_roff(option->get_description()));
    }
  }
  fmt::print(
      ".SH EXIT STATUS\n0 when done, 2 if the request or an input file is wrong, 130 if "
      "interrupted, and 1 for any other failure.\n"
      ".SH SEE ALSO\nThe manual, in share/doc/sparsp under the same prefix.\n");
}

void print_bash_completion(const CLI::App& app) {
  std::string names;
  std::string choice_cases;
  std::string flag_cases;
  for (const CLI::App* command : shown_commands(app)) {
    const std::string& name = command->get_name();
    names += name + " ";
    std::string flags;
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& flag : flags_of(*option)) flags += flag + " ";
      if (const std::string choices = choices_of(*option); !choices.empty())
        choice_cases += fmt::format("    '{} {}') words='{}' ;;\n", name,
                                    option->nonpositional() ? flags_of(*option)[0] : name, choices);
    }
    flag_cases += fmt::format("    {}' '*' -'*) words='{}' ;;\n", name, flags);
  }
  fmt::print(R"(_sparsp() {{
  local words=''
  case "${{COMP_WORDS[1]}} $3 $2" in
{}  esac
  case "${{COMP_WORDS[1]}} $3" in
{}  esac
  ((COMP_CWORD > 1)) || words='{}--help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _sparsp sparsp
)",
             flag_cases, choice_cases, names);
}

}  // namespace sparsp::cli
