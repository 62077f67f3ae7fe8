#pragma once

#include <QWidget>

#include "ui/jobs/advisor.hpp"
#include "ui/jobs/background.hpp"
#include "ui/widgets/attachments.hpp"
#include "ui/widgets/option_controls.hpp"

class QComboBox;
class QFormLayout;
class QLabel;
class QPushButton;

namespace sparsp::ui {

/// Where the user describes a video. It checks the request against the model as it is typed.
class JobForm : public QWidget {
 public:
  JobForm(QString demo_model, const std::function<void()>& on_generate);

  [[nodiscard]] const RunSettings& settings() const { return settings_; }
  void set_settings(const RunSettings& settings);
  /// An empty name is the demo model. Sizes and steps go back to the model's own, and LoRAs go.
  void choose_model(const QString& model);
  /// Takes a model, a LoRA or a start image, and says whether it was one. Throws InvalidArgument.
  bool take_file(const QString& path);
  void browse_for_model();
  [[nodiscard]] QStringList known_models() const;
  void add_known_model(const QString& folder);

  /// Takes in the result of the latest check.
  void poll();

 private:
  void add_main_rows(QFormLayout& form);
  void add_hardware_rows(QFormLayout& form);
  void add_advanced_rows(QFormLayout& form);
  void changed();
  void show_settings();
  void show_sizes();
  void show_advice(const Advice& advice);

  RunSettings settings_;
  OptionControls controls_{settings_, [this] { changed(); }};
  std::vector<std::function<void()>> showers_;
  bool is_showing_ = false;
  bool wants_example_ = true;
  QSize usual_size_;
  QComboBox* models_ = nullptr;
  QComboBox* sizes_ = nullptr;
  QLabel* about_model_ = nullptr;
  QLabel* warning_;
  QLabel* memory_;
  QPushButton* generate_;
  Attachments* attachments_ = nullptr;
  Advisor advisor_;  ///< The checker's thread alone touches it.
  Background<Advice> checker_;
};

}  // namespace sparsp::ui
