#pragma once

#include <QDialog>

#include "ui/jobs/background.hpp"
#include "ui/jobs/catalog.hpp"

class QDialogButtonBox;
class QLabel;
class QLineEdit;
class QListWidget;

namespace sparsp::ui {

/// A list of models or LoRAs to search and choose from. It deletes itself.
class Picker : public QDialog {
 public:
  using Offers = std::vector<Offer>;

  Picker(QWidget* parent, const QString& title, std::function<void(const QString&)> on_choice);

  /// Fills the list, on another thread.
  void list(const std::function<Offers()>& find);
  void add_button(const char* name, const QString& text, const std::function<void()>& action);
  /// An empty path does nothing.
  void choose_file(const QString& path);
  [[nodiscard]] QString current() const;

 private:
  void show_offers(const Offers& offers);
  void search();

  std::function<void(const QString&)> on_choice_;
  QLineEdit* search_;
  QListWidget* offers_;
  QLabel* state_;
  QDialogButtonBox* buttons_;
  Background<Offers> finder_;
};

}  // namespace sparsp::ui
