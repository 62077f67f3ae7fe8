#include "ui/library/gallery.hpp"

#include <QPixmapCache>
#include <QStyledItemDelegate>
#include <ranges>

#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

enum Role : std::uint16_t { kFolder = Qt::UserRole, kParticulars, kThumbnail, kIsStarred };

/// Thumbnails are read when they are first drawn, so that a large library opens at once.
class ClipTile : public QStyledItemDelegate {
 public:
  explicit ClipTile(QListView& grid) : QStyledItemDelegate(&grid), grid_(grid) {}

  [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem& /*option*/,
                               const QModelIndex& /*index*/) const override {
    return grid_.gridSize();
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option,
             const QModelIndex& index) const override {
    const QPalette& colours = option.palette;
    const int line = option.fontMetrics.height();
    const bool is_selected = option.state.testFlag(QStyle::State_Selected);
    const QRect tile = option.rect.adjusted(2, 2, -2, -2);
    const QRect inner = tile.adjusted(4, 4, -4, -4);
    painter->save();
    painter->fillRect(tile, is_selected ? colours.highlight() : colours.alternateBase());
    painter->setPen(colours.text().color());
    if (option.state.testFlag(QStyle::State_HasFocus))
      painter->drawRect(tile.adjusted(0, 0, -1, -1));

    const QString file = index.data(kThumbnail).toString();
    QPixmap picture;
    if (!QPixmapCache::find(file, &picture) && picture.load(file))
      QPixmapCache::insert(file, picture);
    const QRect room = inner.adjusted(0, 0, 0, -2 * line - 2);
    QRect place({}, picture.size().scaled(room.size(), Qt::KeepAspectRatio));
    place.moveCenter(room.center());
    painter->setRenderHint(QPainter::SmoothPixmapTransform);
    painter->drawPixmap(place, picture);

    const auto write = [&](int row, const QString& text, const QBrush& ink) {
      painter->setPen((is_selected ? colours.highlightedText() : ink).color());
      painter->drawText(QRect(inner.left(), room.bottom() + 3 + row * line, inner.width(), line),
                        Qt::AlignLeft,
                        option.fontMetrics.elidedText(text, Qt::ElideRight, inner.width()));
    };
    write(0, (index.data(kIsStarred).toBool() ? "★ " : "") + index.data().toString(),
          colours.text());
    write(1, index.data(kParticulars).toString(), colours.placeholderText());
    painter->restore();
  }

 private:
  QListView& grid_;
};

}  // namespace

Gallery::Gallery() {
  setObjectName("gallery");
  setViewMode(IconMode);
  setMovement(Static);
  setResizeMode(Adjust);
  setSelectionMode(ExtendedSelection);
  setUniformItemSizes(true);
  setItemDelegate(new ClipTile(*this));
  setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setContextMenuPolicy(Qt::ActionsContextMenu);
}

void Gallery::resizeEvent(QResizeEvent* event) {
  const int line = fontMetrics().height();
  const int room = viewport()->width() - line / 2;
  const int side = room / std::max(1, room / (11 * line));
  setGridSize({side, side * 2 / 3 + 3 * line});
  QListWidget::resizeEvent(event);
}

void Gallery::show_jobs(const Library& library, const QString& words, bool only_starred) {
  const QSignalBlocker quiet(this);
  std::vector<const Job*> jobs;
  QStringList folders;
  has_clips_ = false;
  for (const Job& job : std::views::reverse(library.jobs())) {
    if (job.state != JobState::done) continue;
    has_clips_ = true;
    if ((only_starred && !job.is_starred) ||
        (!words.isEmpty() &&
         !has_all_words(job.title() + " " + name_of_path(job.settings.model.filename()), words)))
      continue;
    jobs.push_back(&job);
    folders << job.folder;
  }
  while (count() > folders.size()) delete takeItem(count() - 1);
  for (int row = 0; const Job* job : jobs) {
    if (row == count()) addItem("");
    QListWidgetItem& entry = *item(row++);
    entry.setData(kIsStarred, job->is_starred);
    if (entry.data(kFolder) == job->folder) continue;
    entry.setText(job->prompt());
    entry.setData(kFolder, job->folder);
    entry.setData(kParticulars, job->particulars());
    entry.setData(kThumbnail, job->thumbnail_file());
    entry.setToolTip(plain_tip(job->title()));
  }
  folders_ = folders;
}

void Gallery::select(const QStringList& folders) {
  if (selected() == folders) return;
  const QSignalBlocker quiet(this);
  clearSelection();
  for (const QString& folder : folders) {
    if (const qsizetype row = folders_.indexOf(folder); row >= 0)
      setCurrentRow(static_cast<int>(row), QItemSelectionModel::Select);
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
                   has_clips_ ? "No clip matches."
                              : "Your clips will be here. Drop any video of SparSP's to add it.");
}

}  // namespace sparsp::ui
