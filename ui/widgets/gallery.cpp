#include "ui/widgets/gallery.hpp"

#include <QPainter>
#include <QSignalBlocker>

#include "ui/format.hpp"

namespace sparsp::ui {
namespace {

constexpr int kFolder = Qt::UserRole;
constexpr int kState = Qt::UserRole + 1;
constexpr int kIconSide = 56;

QString summary_of(const Job& job) {
  constexpr std::array kStates{"Waiting", "Running", "", "Failed", "Cancelled"};
  if (job.state != JobState::done) return kStates.at(static_cast<std::size_t>(job.state));
  const Request& request = job.settings.request;
  return QString("%1 × %2, in %3")
      .arg(request.width.value_or(0))
      .arg(request.height.value_or(0))
      .arg(format_seconds(job.seconds));
}

/// Scaled when it is first drawn, so that a large gallery opens at once.
QIcon icon_of(const Job& job) {
  if (job.state == JobState::done) {
    QIcon icon;
    // Selecting would otherwise tint the frame.
    for (const auto mode : {QIcon::Normal, QIcon::Selected}) {
      icon.addFile(
          job.frame_file(job.settings.request.frames.value_or(0) / 2),
          {job.settings.request.width.value_or(0), job.settings.request.height.value_or(0)}, mode);
    }
    return icon;
  }
  QPixmap blank(kIconSide, kIconSide);
  blank.fill(QColor(128, 128, 128, 50));
  return blank;
}

}  // namespace

Gallery::Gallery() {
  setObjectName("gallery");
  setIconSize({kIconSide, kIconSide});
  setSelectionMode(ExtendedSelection);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setUniformItemSizes(true);
  setContextMenuPolicy(Qt::ActionsContextMenu);
}

void Gallery::show_jobs(const Library& library) {
  const QSignalBlocker quiet(this);
  for (int row = count() - 1; row >= 0; --row) {
    if (library.find(item(row)->data(kFolder).toString()) == nullptr) delete takeItem(row);
  }
  const auto total = static_cast<int>(library.jobs().size());
  while (count() < total) insertItem(0, "");
  for (int row = 0; row < total; ++row) {
    const Job& job = library.jobs()[total - 1 - row];
    QListWidgetItem& entry = *item(row);
    if (entry.data(kState) == static_cast<int>(job.state)) continue;
    const QString prompt = QString::fromStdString(job.settings.request.prompt).simplified();
    entry.setData(kFolder, job.folder);
    entry.setData(kState, static_cast<int>(job.state));
    entry.setText(prompt.left(100) + "\n" + summary_of(job));
    entry.setToolTip("<p>" + prompt.toHtmlEscaped() + "</p>" + job.error.toHtmlEscaped());
    entry.setIcon(icon_of(job));
    entry.setSizeHint({0, kIconSide + 8});
  }
}

void Gallery::select(const QString& folder) {
  for (int row = 0; row < count(); ++row) {
    if (item(row)->data(kFolder) == folder) setCurrentRow(row, QItemSelectionModel::ClearAndSelect);
  }
}

QStringList Gallery::selected() const {
  QStringList folders;
  for (const QListWidgetItem* entry : selectedItems()) folders << entry->data(kFolder).toString();
  return folders;
}

void Gallery::paintEvent(QPaintEvent* event) {
  QListWidget::paintEvent(event);
  if (count() > 0) return;
  QPainter painter(viewport());
  painter.setPen(palette().color(QPalette::PlaceholderText));
  painter.drawText(viewport()->rect().adjusted(16, 0, -16, 0), Qt::AlignCenter | Qt::TextWordWrap,
                   "Your videos and the queue will be here.");
}

}  // namespace sparsp::ui
