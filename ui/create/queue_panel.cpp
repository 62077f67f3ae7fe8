#include "ui/create/queue_panel.hpp"

#include <QListWidget>
#include <QMenu>

#include "ui/widgets/controls.hpp"
#include "ui/widgets/removal.hpp"

namespace sparsp::ui {

QueuePanel::QueuePanel(Shell& shell, QMenu& menu)
    : shell_(shell),
      list_(new QListWidget),
      resume_(shell.add_action(menu, "Re&sume", "resume", {{"Ctrl+R"}},
                               [this] {
                                 shell_.complain({});
                                 shell_.queue.resume(shell_.selection.folders().value(0));
                               })),
      earlier_(shell.add_action(menu, "&Earlier", "earlier", {{"Alt+Up"}},
                                [this] { move_selected(-1); })),
      later_(
          shell.add_action(menu, "&Later", "later", {{"Alt+Down"}}, [this] { move_selected(1); })),
      remove_(shell.add_action(menu, "Remove", "unqueue", {QKeySequence::Delete},
                               [this] { remove_selected(shell_, this); })) {
  // Its key is the library's too.
  menu.removeAction(remove_);
  remove_->setShortcutContext(Qt::WidgetShortcut);
  list_->setObjectName("queue");
  list_->setDragDropMode(QAbstractItemView::InternalMove);
  list_->setTextElideMode(Qt::ElideMiddle);
  list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  list_->setFixedHeight(13 * fontMetrics().height() / 2);
  list_->addActions({resume_, earlier_, later_, remove_});
  list_->setContextMenuPolicy(Qt::ActionsContextMenu);
  connect(list_, &QListWidget::itemSelectionChanged, this, [this] {
    if (list_->selectedItems().isEmpty()) return;
    shell_.selection.select({list_->selectedItems()[0]->data(Qt::UserRole).toString()});
    shell_.complain(shell_.selection.job() != nullptr ? shell_.selection.job()->error : "");
  });
  connect(list_->model(), &QAbstractItemModel::rowsMoved, this,
          [this] { shell_.guarded([this] { shell_.queue.reorder(folders()); }); });
  auto* title = new QLabel("&Queue");
  title->setBuddy(list_);
  QVBoxLayout* column = column_in(this);
  column->addWidget(row_of(
      {title, button_for(earlier_), button_for(later_), button_for(resume_), button_for(remove_)}));
  column->addWidget(list_);
}

QStringList QueuePanel::folders() const {
  QStringList all;
  for (int row = 0; row < list_->count(); ++row)
    all << list_->item(row)->data(Qt::UserRole).toString();
  return all;
}

void QueuePanel::move_selected(int rows) {
  QStringList order = folders();
  const qsizetype from = order.indexOf(shell_.selection.folders().value(0));
  if (from < 0) return;
  order.move(from, std::clamp<qsizetype>(from + rows, 0, order.size() - 1));
  shell_.queue.reorder(order);
}

void QueuePanel::show_jobs() {
  constexpr std::array kStates{"Waiting", "Running", "", "Failed", "Cancelled"};
  const QSignalBlocker quiet(list_);
  const Job* selected = shell_.selection.job();
  const std::vector<const Job*> jobs = shell_.queue.unfinished();
  // Rows are kept, so that one that is being dragged stays.
  while (list_->count() > std::ssize(jobs)) delete list_->takeItem(list_->count() - 1);
  list_->clearSelection();
  for (int row = 0; const Job* job : jobs) {
    if (row == list_->count()) list_->addItem("");
    QListWidgetItem& item = *list_->item(row++);
    item.setText(kStates.at(static_cast<std::size_t>(job->state)) + (": " + job->title()));
    item.setData(Qt::UserRole, job->folder);
    item.setToolTip(plain_tip(job->error.isEmpty() ? job->title() : job->error));
    if (job == selected) list_->setCurrentItem(&item, QItemSelectionModel::ClearAndSelect);
  }
  const JobState state = selected != nullptr ? selected->state : JobState::done;
  resume_->setEnabled(state > JobState::done);
  earlier_->setEnabled(state == JobState::waiting);
  later_->setEnabled(state == JobState::waiting);
  remove_->setEnabled(state != JobState::done);
}

}  // namespace sparsp::ui
