#pragma once

#include <QAction>
#include <QComboBox>
#include <QHBoxLayout>
#include <QLabel>
#include <QPainter>
#include <QSlider>
#include <QToolButton>
#include <algorithm>
#include <functional>

// Controls that stay within their room, whatever text they are given.

namespace sparsp::ui {

/// A tooltip takes what looks like HTML for that.
inline QString plain_tip(const QString& text) {
  return text.isEmpty() ? "" : "<p>" + text.toHtmlEscaped().replace('\n', "<br>") + "</p>";
}

inline bool has_all_words(const QString& text, const QString& words) {
  return std::ranges::all_of(words.split(' ', Qt::SkipEmptyParts), [&](const QString& word) {
    return text.contains(word, Qt::CaseInsensitive);
  });
}

inline QLabel* plain_label(const char* name, QPalette::ColorRole role = QPalette::PlaceholderText) {
  auto* label = new QLabel;
  label->setObjectName(name);
  label->setTextFormat(Qt::PlainText);
  label->setWordWrap(true);
  label->setForegroundRole(role);
  QSizePolicy policy = label->sizePolicy();
  policy.setHorizontalPolicy(QSizePolicy::Ignored);
  label->setSizePolicy(policy);
  return label;
}

/// One line, whose middle gives way, since names often differ only at their ends.
class LineLabel : public QLabel {
 public:
  explicit LineLabel(const char* name, QPalette::ColorRole role = QPalette::WindowText) {
    setObjectName(name);
    setTextFormat(Qt::PlainText);
    setForegroundRole(role);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  }

  void show_text(const QString& line) {
    setText(line.simplified());
    setToolTip(plain_tip(line));
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter(this).drawText(rect(), static_cast<int>(alignment()),
                            fontMetrics().elidedText(text(), Qt::ElideMiddle, width()));
  }
};

inline QComboBox* narrow_combo(const char* name) {
  auto* combo = new QComboBox;
  combo->setObjectName(name);
  combo->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  combo->setMinimumContentsLength(6);
  combo->setFocusPolicy(Qt::StrongFocus);
  return combo;
}

inline QToolButton* small_button(const char* name, const QString& text, const QString& tip,
                                 const std::function<void()>& action) {
  auto* button = new QToolButton;
  button->setObjectName(name);
  button->setText(text);
  button->setToolTip(tip);
  QObject::connect(button, &QToolButton::clicked, button, action);
  return button;
}

inline QToolButton* button_for(QAction* action) {
  auto* button = new QToolButton;
  button->setDefaultAction(action);
  button->setObjectName(action->objectName());
  return button;
}

/// The first of them takes the room that is left.
inline QWidget* row_of(std::initializer_list<QWidget*> widgets) {
  auto* row = new QWidget;
  auto* layout = new QHBoxLayout(row);
  layout->setContentsMargins({});
  for (QWidget* widget : widgets) layout->addWidget(widget, layout->isEmpty() ? 1 : 0);
  row->setFocusProxy(*widgets.begin());
  return row;
}

inline QVBoxLayout* column_in(QWidget* widget) {
  auto* column = new QVBoxLayout(widget);
  column->setContentsMargins({});
  return column;
}

}  // namespace sparsp::ui
