#include "ui/jobs/advisor.hpp"

#include <QDateTime>
#include <QFileInfo>

#include "sparsp/errors.hpp"
#include "sparsp/hub.hpp"
#include "sparsp/jobs.hpp"
#include "ui/jobs/clip.hpp"

namespace sparsp::ui {
namespace {

QImage thumbnail_of(const Image* image) {
  constexpr int kSide = 256;
  return image == nullptr
             ? QImage()
             : image_of({0, image->width, image->height, image->rgb})
                   .scaled(kSide, kSide, Qt::KeepAspectRatio, Qt::SmoothTransformation);
}

const char* source_of(const Option& option, const RunSettings& asked, bool follows_preset) {
  if (option.scope == Option::Scope::model) return "found";
  if (option.scope == Option::Scope::hardware) return "automatic";
  if (follows_preset) return "preset";
  if (option.name == "sparsity" || option.name == "step-cache") return "speed";
  const bool is_side = option.name == "width" || option.name == "height";
  if (!asked.video.empty() && (is_side || option.name == "frames" || option.name == "fps"))
    return "clip";
  if (!asked.extend.empty() && (is_side || option.name == "fps")) return "clip";
  return is_side && !asked.image.empty() ? "picture" : "model";
}

UsedValues used_values(const Model& model, const RunSettings& asked, const Request& completed) {
  const RunSettings used{.files = model.info().parts_found, .request = completed};
  RunSettings plain = used;
  plain.request = {
      .image = completed.image, .last_image = completed.last_image, .video = completed.video};
  plain.request = model.complete(plain.request).request;
  const QStringList of_preset =
      QString::fromStdString(find_option("preset")->supersedes).split(' ');
  UsedValues values;
  for (const Option& option : all_options()) {
    const std::vector<std::string> texts = option.get(used);
    if (texts.empty() || option.scope == Option::Scope::hardware) continue;
    const bool follows_preset = asked.request.preset != Preset::none &&
                                of_preset.contains(option.name.c_str()) &&
                                texts != option.get(plain);
    values[option.name] = {option.kind == Option::Kind::file
                               ? QFileInfo(name_of_path(texts[0])).fileName()
                               : QString::fromStdString(texts[0]),
                           source_of(option, asked, follows_preset)};
  }
  return values;
}

}  // namespace

Advice Advisor::check(const RunSettings& settings) {
  Advice advice;
  try {
    check_into(settings, advice);
  } catch (const InvalidArgument& error) {
    advice.refusal = error.what();
  }
  return advice;
}

void Advisor::read_inputs_once(RunSettings& settings, const ModelInfo& model) {
  QStringList key{name_of_path(model.path), QString::number(settings.request.frames.value_or(0))};
  for (const auto input : kInputs) {
    const QFileInfo file(settings.*input);
    key << file.filePath() << file.lastModified().toString(Qt::ISODateWithMs);
  }
  if (key != read_for_) {
    RunSettings read = settings;
    read.request = {.frames = settings.request.frames};
    read_inputs(read, model);
    read_ = read.request;
    read_for_ = key;
    thumbnails_ = {thumbnail_of(read_.image.get()), thumbnail_of(read_.last_image.get()),
                   thumbnail_of(read_.video ? read_.video->frames.data() : nullptr)};
    if (!settings.extend.empty()) thumbnails_[0].swap(thumbnails_[2]);
  }
  Request& request = settings.request;
  request.image = read_.image;
  request.last_image = read_.last_image;
  request.video = read_.video;
  if (!request.fps) request.fps = read_.fps;
  if (request.width || request.height) return;
  request.width = read_.width;
  request.height = read_.height;
}

void Advisor::check_into(RunSettings settings, Advice& advice) {
  if (const QJsonObject wanted = weights_of(settings); !model_ || wanted != model_settings_) {
    const std::string name = settings.model.empty() ? path_of(demo_model_) : settings.model;
    if (needs_pull(name)) return;
    model_ = Model(locate_model(name), settings.files);
    model_settings_ = wanted;
  }
  const Model& model = *model_;
  advice.model = model.info();
  for (const std::string& warning : model.info().warnings)
    advice.notes << QString::fromStdString(warning);
  advice.usual_size = {model.info().defaults.width.value_or(0),
                       model.info().defaults.height.value_or(0)};
  read_inputs_once(settings, model.info());
  advice.thumbnails = thumbnails_;
  const CompletedRequest completed = model.complete(settings.request);
  for (const std::string& note : completed.notes) advice.notes << QString::fromStdString(note);
  advice.used = used_values(model, settings, completed.request);
  const Request usual = model.complete(read_).request;
  advice.usual_size = {usual.width.value_or(0), usual.height.value_or(0)};
}

}  // namespace sparsp::ui
