#include "ui/create/pictures.hpp"

#include <QDropEvent>
#include <QFileDialog>
#include <QMimeData>

#include "ui/widgets/controls.hpp"

namespace sparsp::ui {

/// A row for one file. `take` gets an empty name to remove it.
class Pictures::Slot : public QWidget {
 public:
  Slot(const char* name, QString purpose, const char* filter,
       std::function<void(const QString&)> take)
      : purpose_(std::move(purpose)),
        take_(std::move(take)),
        thumbnail_(new QLabel),
        name_(new LineLabel(name)),
        remove_(small_button("remove-input", "×", "Remove it", [this] { take_({}); })) {
    setAcceptDrops(true);
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins({});
    row->addWidget(thumbnail_);
    row->addWidget(name_, 1);
    row->addWidget(remove_);
    row->addWidget(small_button("choose-input", "Choose…", purpose_, [this, filter] {
      const QString file = QFileDialog::getOpenFileName(this, purpose_, {}, filter);
      if (!file.isEmpty()) take_(file);
    }));
  }

  void show_file(const std::filesystem::path& file, bool is_offered) {
    setVisible(is_offered || !file.empty());
    name_->show_text(purpose_ + ": " +
                     (file.empty() ? "drop or paste one" : name_of_path(file.filename())));
    name_->setForegroundRole(file.empty() ? QPalette::PlaceholderText : QPalette::WindowText);
    remove_->setVisible(!file.empty());
    thumbnail_->setVisible(!file.empty());
  }

  void show_thumbnail(const QImage& image) {
    const double line = fontMetrics().height() * devicePixelRatio();
    QPixmap small = QPixmap::fromImage(
        image.isNull() ? image
                       : image.scaled(qRound(6 * line), qRound(3.5 * line), Qt::KeepAspectRatio,
                                      Qt::SmoothTransformation));
    small.setDevicePixelRatio(devicePixelRatio());
    thumbnail_->setPixmap(small);
  }

 protected:
  void dragEnterEvent(QDragEnterEvent* event) override {
    if (!event->mimeData()->urls().value(0).isLocalFile()) return;
    event->setDropAction(Qt::CopyAction);
    event->accept();
  }
  void dropEvent(QDropEvent* event) override { take_(event->mimeData()->urls()[0].toLocalFile()); }

 private:
  QString purpose_;
  std::function<void(const QString&)> take_;
  QLabel* thumbnail_;
  LineLabel* name_;
  QWidget* remove_;
};

Pictures::Pictures(RunSettings& settings, QWidget* strength, std::function<void()> on_change)
    : settings_(settings),
      on_change_(std::move(on_change)),
      use_(narrow_combo("clip-use")),
      clip_options_(row_of({use_, strength})),
      strength_(strength) {
  constexpr const char* kImages = "Images (*.png *.jpg *.jpeg *.webp *.avif)";
  slots_ = {
      new Slot("image", "Start image", kImages, std::bind_front(&Pictures::take_start_image, this)),
      new Slot("last-image", "Last image", kImages,
               [this](const QString& file) {
                 settings_.last_image = path_of(file);
                 on_change_();
               }),
      new Slot("clip", "Clip", "Videos (*.mp4 *.mov *.mkv *.webm *.gif *.y4m)",
               std::bind_front(&Pictures::take_clip, this))};
  use_->addItems({"Go on from its end", "Change it, by strength"});
  strength->setMaximumWidth(10 * fontMetrics().height());
  connect(use_, &QComboBox::activated, this, [this](int index) {
    if ((index == 0) == settings_.extend.empty()) settings_.extend.swap(settings_.video);
    if (index == 0) {
      settings_.image.clear();
      settings_.request.strength.reset();
    }
    on_change_();
  });
  QVBoxLayout* column = column_in(this);
  for (Slot* slot : slots_) column->addWidget(slot);
  column->addWidget(clip_options_);
}

void Pictures::take_start_image(const QString& file) {
  settings_.image = path_of(file);
  if (!file.isEmpty()) {
    settings_.extend.clear();
    settings_.request.width = settings_.request.height = std::nullopt;
  }
  on_change_();
}

void Pictures::take_clip(const QString& file) {
  settings_.extend = settings_.video = "";
  (takes_image_ ? settings_.extend : settings_.video) = path_of(file);
  if (settings_.video.empty()) settings_.request.strength.reset();
  if (!file.isEmpty()) {
    settings_.image.clear();
    settings_.request.width = settings_.request.height = std::nullopt;
  }
  on_change_();
}

void Pictures::show_settings() {
  const bool extends = !settings_.extend.empty();
  slots_[0]->show_file(settings_.image, takes_image_ && !extends);
  slots_[1]->show_file(settings_.last_image, takes_last_image_);
  slots_[2]->show_file(extends ? settings_.extend : settings_.video, true);
  clip_options_->setVisible(extends || !settings_.video.empty());
  strength_->setVisible(!extends);
  use_->setCurrentIndex(extends ? 0 : 1);
}

void Pictures::show_advice(const Advice& advice) {
  // One that is yet to be downloaded may take anything.
  takes_image_ =
      advice.model ? advice.model->image_use != ImageUse::none : advice.refusal.isEmpty();
  takes_last_image_ = advice.model && advice.model->last_image_use != ImageUse::none;
  for (std::size_t i = 0; i < slots_.size(); ++i)
    slots_.at(i)->show_thumbnail(advice.thumbnails.at(i));
  show_settings();
}

}  // namespace sparsp::ui
