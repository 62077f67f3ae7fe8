#include "ui/jobs/advisor.hpp"

#include "sparsp/cards.hpp"
#include "sparsp/errors.hpp"
#include "sparsp/hub.hpp"

namespace sparsp::ui {
namespace {

double memory_for(const Model& model, const Request& request, const Hardware& hardware) {
  const int cards = hardware.device == "cpu"    ? 0
                    : hardware.device == "auto" ? static_cast<int>(find_cards().usable.size())
                                                : 1;
  const bool is_fp32 = hardware.precision == Precision::automatic && cards == 0;
  return static_cast<double>(model.estimate_memory(
      request, std::clamp(hardware.ranks.value_or(cards), 1, std::max(cards, 1)),
      is_fp32 ? Precision::fp32 : hardware.precision));
}

QImage thumbnail_of(const Image& image) {
  return QImage(image.rgb.data(), image.width, image.height, qsizetype{3} * image.width,
                QImage::Format_RGB888)
      .scaled(64, 40, Qt::KeepAspectRatio, Qt::SmoothTransformation)
      .copy();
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

void Advisor::check_into(const RunSettings& settings, Advice& advice) {
  if (image_file_ != settings.image) {
    image_ = whole_request(settings).image;
    thumbnail_ = image_ ? thumbnail_of(*image_) : QImage();
    image_file_ = settings.image;
  }
  advice.thumbnail = thumbnail_;
  if (const QJsonObject wanted = to_json({.model = settings.model, .files = settings.files});
      !model_ || wanted != model_settings_) {
    const std::string name = settings.model.empty() ? path_of(demo_model_) : settings.model;
    if (needs_pull(name)) return;
    model_ = Model(locate_model(name), settings.files);
    model_settings_ = wanted;
  }
  const Model& model = *model_;
  advice.model = model.info();
  for (const std::string& warning : model.info().warnings)
    advice.notes << QString::fromStdString(warning);
  const Request usual = image_ ? model.complete({.image = image_}).request : model.info().defaults;
  advice.usual_size = {usual.width.value_or(0), usual.height.value_or(0)};
  Request request = settings.request;
  request.image = image_;
  for (const std::string& note : model.complete(request).notes)
    advice.notes << QString::fromStdString(note);
  advice.memory_bytes = memory_for(model, request, settings.hardware);
}

}  // namespace sparsp::ui
