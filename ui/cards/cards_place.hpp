#pragma once

#include <QObject>

#include "ui/widgets/place.hpp"

class QCheckBox;
class QComboBox;
class QHBoxLayout;
class QLabel;
class QSpinBox;
class QTabBar;

namespace sparsp::ui {

/// The verdict on a clip, and the controls of the views under it.
class CardsPlace : public QObject {
 public:
  CardsPlace(Shell& shell, QMenu& menu);

  [[nodiscard]] PlaceParts parts() const { return {.head = head_}; }
  [[nodiscard]] Page page() const;
  void show_jobs();
  /// Brings the controls up to date with the scene.
  void poll();

 private:
  /// Users count from 1. Scene's -1 is shown as `none`.
  struct Counter {
    const char* name = nullptr;
    const char* label = nullptr;
    int Scene::* value = nullptr;
    std::vector<Page> pages;
    std::function<int(const RunSummary&)> count;
    const char* none = nullptr;
  };

  void add_counter(QHBoxLayout& row, const Counter& counter);
  void add_switch(QHBoxLayout& row, const char* name, const QString& text, bool Scene::* value,
                  std::vector<Page> pages);
  void add_controls(QHBoxLayout& row);
  void add_actions(QMenu& menu);

  Shell& shell_;
  Scene& scene_;
  QWidget* head_;
  QComboBox* clips_;
  QLabel* verdict_;
  QLabel* footnote_;
  QTabBar* tabs_;
  std::vector<std::function<void()>> updates_;  ///< With the run locked.
};

}  // namespace sparsp::ui
