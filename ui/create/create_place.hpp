#pragma once

#include <QObject>

#include "ui/create/form_history.hpp"
#include "ui/jobs/advisor.hpp"
#include "ui/jobs/catalog.hpp"
#include "ui/widgets/place.hpp"

class QLabel;
class QPushButton;

namespace sparsp::ui {

class JobForm;
class Picker;
class QueuePanel;

/// The form, with its check and its predicted time, and the queue.
class CreatePlace : public QObject {
 public:
  CreatePlace(Shell& shell, const QString& demo_model, QMenu& menu, QWidget* window);

  [[nodiscard]] PlaceParts parts() const;
  void show_jobs();
  /// Takes in the results of the checks.
  void poll();
  void remember();

  [[nodiscard]] const Draft& draft() const;
  void use(const Draft& draft);
  void add_to_queue(const std::vector<RunSettings>& videos);
  void pick_model();
  /// Takes a model, a LoRA, a picture or a clip, and says whether it was one. Throws
  /// InvalidArgument.
  bool take_file(const QString& path);
  /// Returns the file that now holds it.
  [[nodiscard]] QString keep_picture(const QImage& picture) const;

 private:
  void make_side();
  void restore();
  void go_in_history(int steps);
  /// Sizes and steps go back to the model's own, and LoRAs go.
  void choose_model(const QString& path);
  void add_lora(const QString& file);
  void pick_lora();
  void offer_comfyui(Picker& picker, const std::function<void()>& list);
  void check();
  void take_check();
  void predict();
  void show_outlook();

  Shell& shell_;
  QWidget* window_;
  Shelves shelves_;
  JobForm* form_;
  QWidget* side_ = nullptr;
  QueuePanel* queue_ = nullptr;
  QLabel* warning_;
  QLabel* outlook_;
  QPushButton* button_;
  QAction* generate_;
  QAction* undo_;
  QAction* redo_;

  Advice advice_;
  bool wants_example_ = false;
  /// What the forecast is, or will be, for: all that the time depends on.
  std::optional<QJsonObject> predicted_for_;
  std::optional<Background<Engine::Forecast>::Outcome> forecast_;
  bool may_improve_forecast_ = false;
  Advisor advisor_;  ///< The checker's thread alone touches it.
  Background<Advice> checker_;
  Background<Engine::Forecast> predictor_;
};

}  // namespace sparsp::ui
