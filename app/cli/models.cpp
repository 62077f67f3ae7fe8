#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "interrupts.hpp"
#include "progress_bar.hpp"
#include "sparsp/hub.hpp"

namespace sparsp::cli {
namespace {

namespace fs = std::filesystem;

fs::path with_progress(decltype(&pull) fetch, const std::string& name) {
  ProgressBar bar;
  return fetch(name, {[&](const PullProgress& progress) { bar.update(progress); }, is_interrupted});
}

}  // namespace

std::string model_or_demo(const std::string& model) {
  return model.empty() ? demo_model().string() : model;
}

Model open_model(ModelOptions options) {
  ModelFiles& files = options.files;
  const fs::path model = with_progress(locate_model, model_or_demo(options.model));
  for (fs::path* file : {&files.vae, &files.text_encoder, &files.tokenizer, &files.image_encoder,
                         &files.second_expert})
    *file = with_progress(locate_model, *file);
  for (Lora& lora : files.loras) lora.file = with_progress(locate_model, lora.file);
  return Model(model, files);
}

void pull_model(const std::string& id, bool json) {
  catch_interrupts();
  const fs::path path = with_progress(pull, id);
  json ? print_json({{"id", id}, {"path", path}}) : fmt::print("{}\n", path.string());
}

}  // namespace sparsp::cli
