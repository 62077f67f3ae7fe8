#pragma once

#include <QComboBox>
#include <QHBoxLayout>
#include <QLabel>
#include <QToolButton>
#include <functional>

// Controls that stay within a narrow form, whatever text they are given.

namespace sparsp::ui {

inline QLabel* plain_label(const char* name) {
  auto* label = new QLabel;
  label->setObjectName(name);
  label->setTextFormat(Qt::PlainText);
  label->setWordWrap(true);
  label->setForegroundRole(QPalette::PlaceholderText);
  label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  return label;
}

inline QComboBox* narrow_combo(const char* name) {
  auto* combo = new QComboBox;
  combo->setObjectName(name);
  combo->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  combo->setMinimumContentsLength(6);
  return combo;
}

inline QToolButton* small_button(const QString& text, const QString& tip,
                                 const std::function<void()>& action) {
  auto* button = new QToolButton;
  button->setText(text);
  button->setToolTip(tip);
  QObject::connect(button, &QToolButton::clicked, button, action);
  return button;
}

inline QLayout* with_button(QWidget* field, const QString& text, const QString& tip,
                            const std::function<void()>& action) {
  auto* row = new QHBoxLayout;
  row->addWidget(field, 1);
  row->addWidget(small_button(text, tip, action));
  return row;
}

}  // namespace sparsp::ui
