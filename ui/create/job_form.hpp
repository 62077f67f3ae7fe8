#pragma once

#include <QWidget>

#include "ui/create/form_history.hpp"
#include "ui/create/option_controls.hpp"

class QAbstractButton;
class QComboBox;
class QFormLayout;
class QLabel;
class QLineEdit;
class QVBoxLayout;

namespace sparsp::ui {

class LineLabel;
class LoraList;
class Pictures;

/// The fields in which the user describes a video.
class JobForm : public QWidget {
 public:
  struct Handlers {
    std::function<void()> on_change;
    std::function<void()> pick_model;
    std::function<void()> pick_lora;
  };

  explicit JobForm(Handlers handlers);

  [[nodiscard]] const Draft& draft() const { return draft_; }
  /// One for each seed. Throws InvalidArgument for a text that is no value.
  [[nodiscard]] std::vector<RunSettings> videos() const;
  /// As one step to undo.
  void edit(const std::function<void(Draft&)>& change);
  void start_at(const Draft& draft);
  [[nodiscard]] const FormHistory& history() const { return history_; }
  void go_in_history(int steps);
  [[nodiscard]] Pictures& pictures() { return *pictures_; }

  void show_advice(const Advice& advice);

 private:
  void add_first_rows(QVBoxLayout& column);
  [[nodiscard]] QWidget* make_seeds();
  [[nodiscard]] QFormLayout& add_fold(QVBoxLayout& column, const char* name, const QString& title,
                                      std::vector<std::string> options);
  void add_usual_rows(QVBoxLayout& column);
  [[nodiscard]] QComboBox* make_devices();
  void changed(const std::string& field = {});
  void show_settings(bool is_typing);
  void show_sizes();

  Handlers handlers_;
  Draft draft_;
  FormHistory history_;
  OptionControls controls_{draft_.settings, [this](const std::string& field) { changed(field); }};
  std::vector<std::function<void()>> showers_;
  QSize usual_size_;
  QComboBox* sizes_ = nullptr;
  QLineEdit* seeds_ = nullptr;
  LineLabel* model_name_ = nullptr;
  QLabel* about_model_ = nullptr;
  Pictures* pictures_ = nullptr;
  LoraList* loras_ = nullptr;
};

/// That many, as Draft::seeds.
[[nodiscard]] QString new_seeds(int count);

}  // namespace sparsp::ui
