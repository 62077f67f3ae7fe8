#include "ui/widgets/attachments.hpp"

#include <QDoubleSpinBox>
#include <QFileDialog>

#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

/// Names often differ only at their ends, so the middle gives way.
void show_file_name(QLabel& label, const QString& path, int letters,
                    const QString& otherwise = {}) {
  const QFontMetrics font = label.fontMetrics();
  label.setWordWrap(false);
  label.setText(path.isEmpty()
                    ? otherwise
                    : font.elidedText(QFileInfo(path).fileName().remove(".safetensors"),
                                      Qt::ElideMiddle, letters * font.averageCharWidth()));
  label.setToolTip(path.isEmpty() ? "" : "<p>" + path.toHtmlEscaped() + "</p>");
  label.setForegroundRole(path.isEmpty() ? QPalette::PlaceholderText : QPalette::WindowText);
}

}  // namespace

Attachments::Attachments(RunSettings& settings, std::function<void()> on_change)
    : settings_(settings),
      on_change_(std::move(on_change)),
      image_row_(new QWidget),
      thumbnail_(new QLabel),
      image_name_(plain_label("image")),
      remove_image_(small_button("×", "Remove the start image",
                                 [this] {
                                   settings_.image.clear();
                                   on_change_();
                                 })),
      lora_rows_(new QVBoxLayout) {
  auto* row = new QHBoxLayout(image_row_);
  row->setContentsMargins({});
  row->addWidget(thumbnail_);
  row->addWidget(image_name_, 1);
  row->addWidget(remove_image_);
  row->addWidget(small_button("Choose…", "The first frame, as PNG, JPEG, WebP or AVIF", [this] {
    const QString file =
        QFileDialog::getOpenFileName(this, "Choose a start image", name_of_path(settings_.image),
                                     "Images (*.png *.jpg *.jpeg *.webp *.avif)");
    if (!file.isEmpty()) settings_.image = path_of(file);
    on_change_();
  }));
  QLabel* hint = plain_label("loras");
  hint->setText("LoRAs: drop them here");
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins({});
  column->addWidget(image_row_);
  column->addLayout(with_button(hint, "Add…", "Add LoRAs", [this] {
    for (const QString& file :
         QFileDialog::getOpenFileNames(this, "Add LoRAs", {}, "LoRAs (*.safetensors)"))
      settings_.files.loras.push_back({path_of(file)});
    on_change_();
  }));
  column->addLayout(lora_rows_);
}

void Attachments::add_lora_row(std::size_t index) {
  const Lora& lora = shown_[index];
  auto* widget = new QWidget;
  auto* column = new QVBoxLayout(widget);
  column->setContentsMargins({});
  auto* row = new QHBoxLayout;
  QLabel* name = plain_label("lora");
  show_file_name(*name, name_of_path(lora.file), lora.strength_2 ? 36 : 21);
  if (lora.strength_2) {
    column->addWidget(name);
    name = plain_label("experts");
    name->setText("High, low");
  }
  column->addLayout(row);
  row->addWidget(name, 1);
  QList<QDoubleSpinBox*> spins;
  const auto add_strength = [&](double value, const char* tip) {
    auto* spin = new QDoubleSpinBox;
    spin->setObjectName("strength");
    spin->setRange(-9, 9);
    spin->setSingleStep(0.1);
    spin->setValue(value);
    spin->setKeyboardTracking(false);
    spin->setToolTip(tip);
    row->addWidget(spins.emplace_back(spin));
  };
  add_strength(lora.strength, lora.strength_2 ? "Strength for the high-noise expert" : "Strength");
  if (lora.strength_2) add_strength(*lora.strength_2, "Strength for the low-noise expert");
  for (QDoubleSpinBox* spin : spins) {
    connect(spin, &QDoubleSpinBox::valueChanged, this, [this, index, spins] {
      settings_.files.loras[index].strength = spins[0]->value();
      if (spins.size() > 1) settings_.files.loras[index].strength_2 = spins[1]->value();
      // The row shows this already, and making it anew would take the focus away.
      shown_[index] = settings_.files.loras[index];
      on_change_();
    });
  }
  row->addWidget(small_button("×", "Remove this LoRA", [this, index] {
    settings_.files.loras.erase(settings_.files.loras.begin() + static_cast<std::ptrdiff_t>(index));
    on_change_();
  }));
  lora_rows_->addWidget(widget);
}

void Attachments::show_settings() {
  image_row_->setVisible(may_take_image_ || !settings_.image.empty());
  show_file_name(*image_name_, name_of_path(settings_.image), 12, "Start image: drop one here");
  remove_image_->setVisible(!settings_.image.empty());
  thumbnail_->setVisible(!settings_.image.empty());
  std::vector<Lora> wanted = settings_.files.loras;
  for (std::size_t i = 0; i < std::min(wanted.size(), applied_.size()); ++i) {
    if (applied_[i].file == wanted[i].file && applied_[i].strength_2 && !wanted[i].strength_2)
      wanted[i] = applied_[i];
  }
  if (std::ranges::equal(wanted, shown_)) return;
  shown_ = wanted;
  while (const std::unique_ptr<QLayoutItem> item{lora_rows_->takeAt(0)}) {
    item->widget()->hide();
    item->widget()->deleteLater();
  }
  for (std::size_t index = 0; index < shown_.size(); ++index) add_lora_row(index);
}

void Attachments::show_model(const ModelInfo* model, const QImage& picture) {
  may_take_image_ = model == nullptr || model->image_use != ImageUse::none;
  thumbnail_->setPixmap(QPixmap::fromImage(picture));
  applied_ = model != nullptr ? model->loras : std::vector<Lora>();
  show_settings();
}

}  // namespace sparsp::ui
