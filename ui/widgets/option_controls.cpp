#include "ui/widgets/option_controls.hpp"

#include <QPlainTextEdit>
#include <QSpinBox>

#include "ui/widgets/controls.hpp"

namespace sparsp::ui {

QWidget* OptionControls::make(const std::string& name, const char* unset, int lines) {
  using Kind = Option::Kind;
  const Option& option = *find_option(name);
  QWidget* control = option.kind == Kind::integer  ? make_spin<QSpinBox>(option, unset)
                     : option.kind == Kind::number ? make_spin<QDoubleSpinBox>(option, unset)
                     : option.kind == Kind::choice ? make_combo(option, unset)
                                                   : make_edit(option, unset, lines);
  control->setObjectName(QString::fromStdString(name));
  control->setToolTip(QString::fromStdString(option.help));
  return control;
}

std::string OptionControls::text_of(const Option& option) const {
  const std::vector<std::string> texts = option.get(settings_);
  return texts.empty() ? "" : texts[0];
}

void OptionControls::store(const Option& option, const std::string& text) {
  if (is_showing_) return;
  // While a text is retyped, its default must not jump in.
  text.empty() && option.kind != Option::Kind::text ? option.reset(settings_)
                                                    : option.set(settings_, text);
  on_change_();
}

void OptionControls::show_settings() {
  is_showing_ = true;
  for (const auto& update : updates_) update();
  is_showing_ = false;
}

QWidget* OptionControls::make_edit(const Option& option, const char* unset, int lines) {
  auto* edit = new QPlainTextEdit;
  edit->setTabChangesFocus(true);
  edit->setFixedHeight(lines * edit->fontMetrics().lineSpacing() + 14);
  if (option.kind != Option::Kind::prompt) edit->setPlaceholderText(unset);
  QObject::connect(edit, &QPlainTextEdit::textChanged, edit,
                   [this, edit, &option] { store(option, edit->toPlainText().toStdString()); });
  updates_.emplace_back([this, edit, &option] {
    const QString text = QString::fromStdString(text_of(option));
    if (edit->toPlainText() != text) edit->setPlainText(text);
  });
  return edit;
}

template <typename Spin>
QWidget* OptionControls::make_spin(const Option& option, const char* unset) {
  auto* spin = new Spin;
  using Number = decltype(spin->value());
  spin->setRange(option.least > 0 ? 0 : -1, static_cast<Number>(option.most));
  spin->setSpecialValueText(unset);
  spin->setKeyboardTracking(false);
  QObject::connect(spin, &Spin::valueChanged, spin, [this, spin, &option](Number number) {
    store(option, number > spin->minimum() ? QString::number(number).toStdString() : "");
  });
  updates_.emplace_back([this, spin, &option] {
    const QString text = QString::fromStdString(text_of(option));
    spin->setValue(text.isEmpty() ? spin->minimum() : static_cast<Number>(text.toDouble()));
  });
  return spin;
}

QWidget* OptionControls::make_combo(const Option& option, const char* unset) {
  QComboBox* combo = narrow_combo("");
  if (option.get({}).empty()) combo->addItem(unset, "");
  for (const std::string& choice : option.choices)
    combo->addItem(QString::fromStdString(choice), QString::fromStdString(choice));
  QObject::connect(combo, &QComboBox::activated, combo, [this, combo, &option] {
    store(option, combo->currentData().toString().toStdString());
  });
  updates_.emplace_back([this, combo, &option] {
    combo->setCurrentIndex(combo->findData(QString::fromStdString(text_of(option))));
  });
  return combo;
}

}  // namespace sparsp::ui
