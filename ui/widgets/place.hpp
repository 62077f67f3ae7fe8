#pragma once

#include <QKeySequence>
#include <QSettings>
#include <functional>

#include "ui/views/selection.hpp"

class QAction;
class QMenu;
class QWidget;

namespace sparsp::ui {

enum class Place : std::uint8_t { create, library, cards };

/// What the three places share with the window.
struct Shell {
  /// Shows what `work` throws in the banner.
  void guarded(const std::function<void()>& work) const;
  /// Its work is guarded, and its button's tooltip names the keys.
  QAction* add_action(QMenu& menu, const QString& text, const char* name,
                      const QList<QKeySequence>& keys, const std::function<void()>& work) const;

  QString data_folder;
  QSettings settings;
  JobQueue queue;
  Selection selection{queue};
  std::function<void(Place)> go_to;
  std::function<void(const QString&)> say;       ///< For a moment, beside the progress.
  std::function<void(const QString&)> complain;  ///< In the banner, until it is closed.
  std::function<void()> redraw;
};

/// A place's widgets around the viewport, which all of them share. Any may be null.
struct PlaceParts {
  QWidget* side = nullptr;
  QWidget* head = nullptr;
  QWidget* foot = nullptr;
};

}  // namespace sparsp::ui
