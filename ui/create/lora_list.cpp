#include "ui/create/lora_list.hpp"

#include <QDoubleSpinBox>

#include "ui/widgets/controls.hpp"

namespace sparsp::ui {

LoraList::LoraList(std::vector<Lora>& loras, std::function<void()> on_change)
    : loras_(loras), on_change_(std::move(on_change)), rows_(column_in(this)) {}

void LoraList::add_row(std::size_t index) {
  const Lora& lora = shown_[index];
  auto* name = new LineLabel("lora");
  name->show_text(name_of_path(lora.file.stem()));
  QWidget* row = row_of({name});
  QList<QDoubleSpinBox*> spins;
  const auto add_strength = [&](double value, const char* tip) {
    auto* spin = new QDoubleSpinBox;
    spin->setObjectName("lora-strength");
    spin->setLocale(QLocale::c());
    spin->setRange(-9, 9);
    spin->setSingleStep(0.1);
    spin->setValue(value);
    spin->setFocusPolicy(Qt::StrongFocus);
    spin->setToolTip(tip);
    row->layout()->addWidget(spins.emplace_back(spin));
  };
  add_strength(lora.strength, lora.strength_2 ? "Strength for the high-noise expert" : "Strength");
  if (lora.strength_2) add_strength(*lora.strength_2, "Strength for the low-noise expert");
  for (QDoubleSpinBox* spin : spins) {
    connect(spin, &QDoubleSpinBox::valueChanged, this, [this, index, spins] {
      loras_[index].strength = spins[0]->value();
      if (spins.size() > 1) loras_[index].strength_2 = spins[1]->value();
      // The row shows this already, and making it anew would take the focus away.
      shown_[index] = loras_[index];
      on_change_();
    });
  }
  row->layout()->addWidget(small_button("remove-lora", "×", "Remove this LoRA", [this, index] {
    loras_.erase(loras_.begin() + static_cast<std::ptrdiff_t>(index));
    on_change_();
  }));
  rows_->addWidget(row);
}

void LoraList::show_settings() {
  std::vector<Lora> wanted = loras_;
  for (std::size_t i = 0; i < std::min(wanted.size(), applied_.size()); ++i) {
    if (applied_[i].file == wanted[i].file && applied_[i].strength_2 && !wanted[i].strength_2)
      wanted[i] = applied_[i];
  }
  setVisible(!wanted.empty());
  if (wanted == shown_) return;
  shown_ = wanted;
  while (const std::unique_ptr<QLayoutItem> item{rows_->takeAt(0)}) {
    item->widget()->hide();
    item->widget()->deleteLater();
  }
  for (std::size_t index = 0; index < shown_.size(); ++index) add_row(index);
}

void LoraList::show_applied(const std::vector<Lora>& applied) {
  applied_ = applied;
  show_settings();
}

}  // namespace sparsp::ui
