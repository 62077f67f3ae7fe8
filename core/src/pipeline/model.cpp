#include <fmt/format.h>

#include "models/families.hpp"
#include "pipeline/description.hpp"
#include "pipeline/job.hpp"
#include "pipeline/model_state.hpp"
#include "support/strings.hpp"
#include "text/clean_prompt.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

std::vector<std::string> unknown_words(const std::string& text,
                                       const std::vector<WordGroup>& vocabulary) {
  std::vector<std::string> unknown;
  for (const std::string& word :
       split(replace_matches(lowercase(clean_prompt(text)), "[.,!]", " "), ' ')) {
    const auto holds = [&](const WordGroup& group) {
      return std::ranges::count(group.words, word) > 0;
    };
    if (!word.empty() && std::ranges::none_of(vocabulary, holds) &&
        std::ranges::count(unknown, word) == 0) {
      unknown.push_back(word);
    }
  }
  return unknown;
}

}  // namespace

Model::Model(const std::filesystem::path& path, const ModelFiles& files) {
  std::unique_ptr<VideoModel> model = open_model(path, files);
  read_description(path, model->info);
  state_ = std::make_shared<State>(State{std::move(model)});
}

const ModelInfo& Model::info() const { return state_->files->info; }

CompletedRequest Model::complete(const Request& request) const {
  CompletedRequest completed = Job(*state_->files, request).completed;
  if (info().vocabulary.empty()) return completed;
  const auto unknown =
      unknown_words(request.prompt + " " + request.negative_prompt, info().vocabulary);
  if (!unknown.empty()) {
    std::string known;
    for (const WordGroup& group : info().vocabulary) {
      known += fmt::format("{}{}: {}", known.empty() ? "" : "; ", group.name,
                           fmt::join(group.words, ", "));
    }
    completed.notes.push_back(fmt::format("{} does not know the word{} \"{}\". It knows {}",
                                          info().name, unknown.size() > 1 ? "s" : "",
                                          fmt::join(unknown, "\", \""), known));
  }
  return completed;
}

}  // namespace sparsp
