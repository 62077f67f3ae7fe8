#include "ui/create/option_controls.hpp"

#include <QFileDialog>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QStyle>

#include "sparsp/errors.hpp"
#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

void require_in_range(const Option& option, const QString& text) {
  bool is_number = false;
  const double number = text.toDouble(&is_number);
  if (is_number && option.least < option.most && (number < option.least || number > option.most))
    throw InvalidArgument(QString("%1 must be from %2 to %3")
                              .arg(option.name.c_str())
                              .arg(option.least)
                              .arg(option.most)
                              .toStdString());
}

}  // namespace

QWidget* OptionControls::make(const std::string& name) {
  const Option& option = *find_option(name);
  QWidget* control = option.kind == Option::Kind::choice ? make_combo(option) : make_edit(option);
  control->setObjectName(name.c_str());
  control->setToolTip(plain_tip(option.help.c_str()));
  return with_source(control, name);
}

QWidget* OptionControls::with_source(QWidget* control, const std::string& name) {
  auto* source = new QLabel;
  source->setObjectName(QString::fromStdString(name + "-source"));
  source->setTextFormat(Qt::PlainText);
  source->setForegroundRole(QPalette::PlaceholderText);
  source->setFixedWidth(source->fontMetrics().horizontalAdvance("automatic "));
  updates_.emplace_back([this, source, &option = *find_option(name)] {
    const UsedValue value = used(option);
    const bool is_given = option.get(settings_) != option.get({});
    const bool is_rounded = option.kind == Option::Kind::integer && !value.text.isEmpty() &&
                            value.text != text_of(option);
    source->setText(!is_given ? (option.get({}).empty() || option.name == "precision" ? value.source
                                                                                      : "default")
                    : is_rounded ? "uses " + value.text
                                 : "yours");
  });
  return row_of({control, source});
}

QString OptionControls::text_of(const Option& option) const {
  const std::vector<std::string> texts = option.get(settings_);
  return texts.empty() ? "" : QString::fromStdString(texts[0]);
}

UsedValue OptionControls::used(const Option& option) const {
  const auto found = used_.find(option.name);
  return found != used_.end() ? found->second : UsedValue();
}

void OptionControls::store(const Option& option, const QString& text) {
  mistakes_.erase(option.name);
  try {
    require_in_range(option, text);
    if (text.isEmpty()) {
      option.reset(settings_);
    } else if (option.name == "preset" || option.name == "speed") {
      choose(settings_, option, text.toStdString());
    } else {
      option.set(settings_, text.toStdString());
    }
  } catch (const InvalidArgument& mistake) {
    mistakes_[option.name] = mistake.what();
  }
  on_change_(option.kind == Option::Kind::choice ? "" : option.name);
}

void OptionControls::show_settings(bool is_typing) {
  is_typing_ = is_typing;
  if (!is_typing) mistakes_.clear();
  for (const auto& update : updates_) update();
}

void OptionControls::show_used(const UsedValues& used) {
  used_ = used;
  show_settings(true);
}

QWidget* OptionControls::make_prompt(const std::string& name, int lines) {
  const Option& option = *find_option(name);
  auto* edit = new QPlainTextEdit;
  edit->setObjectName(name.c_str());
  edit->setPlaceholderText(option.help.c_str());
  edit->setTabChangesFocus(true);
  edit->setAcceptDrops(false);
  edit->setUndoRedoEnabled(false);
  edit->setFixedHeight(lines * edit->fontMetrics().lineSpacing() + 14);
  QObject::connect(edit, &QPlainTextEdit::textChanged, edit,
                   [this, edit, &option] { store(option, edit->toPlainText()); });
  updates_.emplace_back([this, edit, &option] {
    if (edit->toPlainText() == text_of(option)) return;
    const QSignalBlocker quiet(edit);
    edit->setPlainText(text_of(option));
    edit->moveCursor(QTextCursor::End);
  });
  return edit;
}

QWidget* OptionControls::make_edit(const Option& option) {
  auto* edit = new QLineEdit;
  edit->setAcceptDrops(false);
  edit->setClearButtonEnabled(true);
  QObject::connect(edit, &QLineEdit::textEdited, edit,
                   [this, &option](const QString& text) { store(option, text.trimmed()); });
  if (option.kind == Option::Kind::file) {
    QAction* browse = edit->addAction(edit->style()->standardIcon(QStyle::SP_DirOpenIcon),
                                      QLineEdit::TrailingPosition);
    QObject::connect(browse, &QAction::triggered, edit, [this, edit, &option] {
      const QString file = QFileDialog::getOpenFileName(edit, option.label.c_str());
      if (file.isEmpty()) return;
      edit->setText(file);
      store(option, file);
    });
  }
  updates_.emplace_back([this, edit, &option] {
    // "1." is on its way to "1.5".
    if (!is_typing_) edit->setText(text_of(option));
    edit->setPlaceholderText(used(option).text.isEmpty() && !used_.empty() ? "none"
                                                                           : used(option).text);
  });
  return edit;
}

QWidget* OptionControls::make_combo(const Option& option) {
  QComboBox* combo = narrow_combo("");
  const bool may_be_unset = option.get({}).empty();
  if (may_be_unset) combo->addItem("", "");
  for (const std::string& choice : option.choices) combo->addItem(choice.c_str(), choice.c_str());
  QObject::connect(combo, &QComboBox::activated, combo,
                   [this, combo, &option] { store(option, combo->currentData().toString()); });
  updates_.emplace_back([this, combo, may_be_unset, &option] {
    const QString value = option.get(settings_) == option.get({}) ? used(option).text : "";
    if (may_be_unset)
      combo->setItemText(0, value.isEmpty() ? "(the model's own)" : "(" + value + ")");
    if (option.name == "precision")
      combo->setItemText(0, value.isEmpty() ? "auto" : "(" + value + ")");
    combo->setCurrentIndex(combo->findData(text_of(option)));
  });
  return combo;
}

}  // namespace sparsp::ui
