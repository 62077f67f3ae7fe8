#include <fmt/format.h>

#include "models/families.hpp"
#include "pipeline/description.hpp"
#include "pipeline/job.hpp"
#include "pipeline/model_state.hpp"
#include "sparsp/saved_run.hpp"
#include "support/require.hpp"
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

// A file's own name may have a colon too.
Lora Lora::parse(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  std::error_code error;
  if (colon == std::string::npos || std::filesystem::exists(text, error)) return {text};
  const std::vector<std::string> strengths = split(text.substr(colon + 1), ',');
  const auto strength = [&](std::size_t index) {
    const auto value =
        index < strengths.size() ? parse_number<double>(strengths[index]) : std::nullopt;
    if (!value || strengths.size() > 2)
      reject(
          "the LoRA \"{}\" is no file; a strength goes after a colon, as in FILE:0.8 or "
          "FILE:1,0.5",
          text);
    return *value;
  };
  return {text.substr(0, colon), strength(0),
          strengths.size() > 1 ? std::optional(strength(1)) : std::nullopt};
}

Model::Model(const std::filesystem::path& path, const ModelFiles& files) {
  std::unique_ptr<VideoModel> model = open_model(path, files);
  read_description(path, model->info);
  const auto state = std::make_shared<State>(State{std::move(model), path, files});
  const auto make_absolute = [](std::filesystem::path& file) {
    if (!file.empty()) file = std::filesystem::absolute(file);
  };
  ModelFiles& given = state->given;
  for (std::filesystem::path* file : {&state->path, &given.vae, &given.text_encoder,
                                      &given.tokenizer, &given.image_encoder, &given.second_expert})
    make_absolute(*file);
  for (Lora& lora : given.loras) make_absolute(lora.file);
  state_ = state;
}

const ModelInfo& Model::info() const { return state_->files->info; }

Request Model::request_for(const std::filesystem::path& latents) const {
  const Architecture& architecture = state_->files->architecture;
  const std::optional<SavedRun> saved = read_saved_run(latents);
  if (saved && saved->request.steps != saved->steps_done) {
    reject(
        "{} holds a run after {} of its {} steps, which would decode to noise; finish it with "
        "sparsp generate --resume",
        latents.string(), saved->steps_done, saved->request.steps.value_or(0));
  }
  const auto [frames, rows, columns] = Latents::size_in(latents, architecture.latents);
  const Axes& stride = architecture.vae_stride;
  CompletedRequest completed{saved ? saved->request : info().defaults, {}};
  completed.request.frames = (frames - 1) * stride[0] + 1;
  completed.request.height = rows * stride[1];
  completed.request.width = columns * stride[2];
  std::ignore = VideoSize(completed, info().defaults, architecture);
  require(completed.notes.empty(), "the latents in {} are of a size that {} does not make: {}",
          latents.string(), info().name, fmt::join(completed.notes, "; "));
  return completed.request;
}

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
