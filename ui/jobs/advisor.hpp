#pragma once

#include <QImage>
#include <QStringList>

#include "ui/jobs/job.hpp"

namespace sparsp::ui {

/// What a run would take for an option.
struct UsedValue {
  QString text;
  QString source;  ///< Where that comes from, unless the user has given it.
};

using UsedValues = std::map<std::string, UsedValue>;

struct Advice {
  std::optional<ModelInfo> model;    ///< Unless it cannot be opened, or has yet to be downloaded.
  QSize usual_size;                  ///< With this start image.
  std::array<QImage, 3> thumbnails;  ///< Of the start image, the last one and the clip.
  UsedValues used;
  QStringList notes;
  QString refusal;
};

/// Checks settings as they are typed. It keeps the latest model and pictures open, and is for one
/// thread.
class Advisor {
 public:
  explicit Advisor(QString demo_model) : demo_model_(std::move(demo_model)) {}

  [[nodiscard]] Advice check(const RunSettings& settings);

 private:
  void check_into(RunSettings settings, Advice& advice);
  void read_inputs_once(RunSettings& settings, const ModelInfo& model);

  QString demo_model_;
  QJsonObject model_settings_;
  std::optional<Model> model_;
  QStringList read_for_;
  Request read_;
  std::array<QImage, 3> thumbnails_;
};

}  // namespace sparsp::ui
