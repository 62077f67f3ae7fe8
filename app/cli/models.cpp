#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "platform/interrupts.hpp"
#include "progress_bar.hpp"
#include "sparsp/hub.hpp"

namespace sparsp::cli {
namespace {

namespace fs = std::filesystem;

auto with_progress(const auto& fetch, const auto&... arguments) {
  ProgressBar bar;
  return fetch(arguments...,
               {[&](const PullProgress& progress) { bar.update(progress); }, is_interrupted});
}

}  // namespace

std::string model_or_demo(const std::string& model) {
  return model.empty() ? demo_model().string() : model;
}

void locate_all(RunSettings& options) {
  options.model = with_progress(locate_model, model_or_demo(options.model));
  options.files = with_progress(locate_files, options.model, options.files);
}

Model open_model(const RunSettings& options) {
  RunSettings located = options;
  locate_all(located);
  return Model(located.model, located.files);
}

void pull_model(const std::string& id, bool json) {
  catch_interrupts();
  const fs::path path = with_progress(pull, id);
  json ? print_json({{"id", id}, {"path", path}}) : fmt::print("{}\n", path.string());
}

}  // namespace sparsp::cli
