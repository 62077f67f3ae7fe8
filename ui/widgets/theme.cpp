#include "ui/widgets/theme.hpp"

#include <QApplication>
#include <QPalette>

namespace sparsp::ui {

void apply_theme(bool is_dark) {
  const auto pick = [&](QRgb dark, QRgb light) { return QColor(is_dark ? dark : light); };
  const QColor text = pick(0xE4E6EB, 0x1C2027);
  const QColor faint = pick(0x9AA1AD, 0x5B6370);
  QPalette palette(pick(0x30353F, 0xE1E5EB), pick(0x1B1E24, 0xF1F3F6));
  for (const auto role :
       {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText}) {
    palette.setColor(role, text);
    palette.setColor(QPalette::Disabled, role, pick(0x646B77, 0x9AA1AD));
  }
  palette.setColor(QPalette::Base, pick(0x242830, 0xFFFFFF));
  palette.setColor(QPalette::AlternateBase, pick(0x181B20, 0xECEFF3));
  palette.setColor(QPalette::ToolTipBase, pick(0x343A45, 0xFFFFFF));
  palette.setColor(QPalette::Mid, pick(0x3B414D, 0xCCD2DB));
  palette.setColor(QPalette::PlaceholderText, faint);
  palette.setColor(QPalette::Highlight, pick(0x2A7FC0, 0x2F86C8));
  palette.setColor(QPalette::HighlightedText, Qt::white);
  palette.setColor(QPalette::BrightText, pick(0xF2A65A, 0xA64B00));
  QApplication::setStyle("Fusion");
  QApplication::setPalette(palette);
  qApp->setStyleSheet(R"(
    QPushButton#generate { background: palette(highlight); color: white; border: none; border-radius: 4px; padding: 9px; font-weight: bold; }
    QPushButton#generate:disabled { background: palette(button); color: palette(mid); }
    QPushButton#generate:focus { border: 2px solid palette(text); padding: 7px; }
    QTabBar::tab { background: none; padding: 6px 14px; border-bottom: 2px solid transparent; }
    QTabBar::tab:selected { border-bottom-color: palette(highlight); }
    QTabBar#places { font-weight: bold; }
    QLabel#banner { background: palette(base); color: palette(bright-text); padding: 8px; }
  )");
}

}  // namespace sparsp::ui
