#include "ui/widgets/removal.hpp"

#include <QMessageBox>
#include <QPushButton>

namespace sparsp::ui {

void remove_selected(Shell& shell, QWidget* parent) {
  QStringList folders = shell.selection.folders();
  const qsizetype trashed =
      folders.removeIf([&](const QString& one) { return shell.queue.move_to_trash(one); });
  const auto videos = [](qsizetype count) {
    return count == 1 ? "the video" : QString("%1 videos").arg(count);
  };
  if (trashed > 0) shell.say("Moved " + videos(trashed) + " to the trash");
  if (folders.isEmpty()) return;
  auto* question = new QMessageBox(
      QMessageBox::Warning, "Remove",
      "The trash cannot be used here. Delete " + videos(folders.size()) + " for good?",
      QMessageBox::Yes | QMessageBox::Cancel, parent);
  question->setAttribute(Qt::WA_DeleteOnClose);
  question->setDefaultButton(QMessageBox::Cancel);
  question->button(QMessageBox::Yes)->setText("Delete");
  QObject::connect(question->button(QMessageBox::Yes), &QPushButton::clicked, question,
                   [&shell, folders] {
                     for (const QString& folder : folders)
                       shell.guarded([&] { shell.queue.delete_for_good(folder); });
                   });
  question->open();
}

}  // namespace sparsp::ui
