#include "ui/widgets/place.hpp"

#include <QMenu>

namespace sparsp::ui {

void Shell::guarded(const std::function<void()>& work) const {
  try {
    work();
  } catch (const std::exception& error) {
    complain(QString::fromUtf8(error.what()));
  }
}

QAction* Shell::add_action(QMenu& menu, const QString& text, const char* name,
                           const QList<QKeySequence>& keys,
                           const std::function<void()>& work) const {
  QAction* action = menu.addAction(text);
  QObject::connect(action, &QAction::triggered, action, [this, work] { guarded(work); });
  action->setObjectName(name);
  action->setShortcuts(keys);
  if (!keys.isEmpty())
    action->setToolTip(action->toolTip() + " (" + keys[0].toString(QKeySequence::NativeText) + ")");
  return action;
}

}  // namespace sparsp::ui
