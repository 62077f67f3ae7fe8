#pragma once

#include <QObject>

#include "ui/widgets/place.hpp"

class QLabel;
class QLineEdit;
class QToolButton;

namespace sparsp::ui {

class ClipDetails;
class CreatePlace;
class Gallery;

/// The finished clips, and what can be done with one.
class LibraryPlace : public QObject {
 public:
  LibraryPlace(Shell& shell, CreatePlace& create, QMenu& menu, QWidget* window);

  [[nodiscard]] PlaceParts parts() const { return {.side = side_, .foot = foot_}; }
  void show_jobs();
  void poll();

 private:
  void add_actions(QMenu& menu);
  void make_side(QMenu& menu);
  void make_foot();
  [[nodiscard]] const Job& clip() const { return *shell_.selection.job(); }
  /// What the form held for the selected clip.
  [[nodiscard]] RunSettings asked() const { return clip().asked.value_or(clip().settings); }
  void extend();
  void export_clip_as();

  Shell& shell_;
  CreatePlace& create_;
  QWidget* window_;
  Gallery* gallery_;
  ClipDetails* details_;
  QLineEdit* search_;
  QToolButton* only_starred_ = nullptr;
  QLabel* comparison_;
  QWidget* side_ = nullptr;
  QWidget* foot_ = nullptr;
  QList<QAction*> of_settings_;  ///< They need the clip's settings.
  QList<QAction*> of_clip_;
  QAction* star_ = nullptr;
  QAction* export_ = nullptr;
  Background<QString> exporter_;
};

}  // namespace sparsp::ui
