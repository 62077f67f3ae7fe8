#pragma once

#include <QLocale>
#include <QString>

namespace sparsp::ui {

[[nodiscard]] inline QString format_bytes(double bytes) {
  return QLocale::c().formattedDataSize(static_cast<qint64>(bytes), 1);
}

[[nodiscard]] inline QString format_rate(double bytes_per_second) {
  return bytes_per_second >= 1e9 ? QString("%1 GB/s").arg(bytes_per_second / 1e9, 0, 'f', 1)
                                 : QString("%1 MB/s").arg(bytes_per_second / 1e6, 0, 'f', 1);
}

[[nodiscard]] inline QString format_seconds(double seconds) {
  if (seconds >= 6000) return QString("%1 h").arg(seconds / 3600, 0, 'f', 1);
  if (seconds >= 99.5) return QString("%1 min").arg(seconds / 60, 0, 'f', 1);
  if (seconds >= 0.9995) return QString("%1 s").arg(seconds, 0, 'g', 3);
  return QString("%1 ms").arg(1e3 * seconds, 0, 'g', 3);
}

[[nodiscard]] inline QString format_share(double share) {
  return QString::number(qRound(100 * share)) + "%";
}

/// A device's name without what tells its ranks apart.
[[nodiscard]] inline QString name_of_card(const std::string& device) {
  return QString::fromStdString(device).section(" (", 0, 0).section(',', 0, 0);
}

/// Every figure that was not measured is marked so.
[[nodiscard]] inline QString predicted(const QString& figure) { return "≈" + figure; }

}  // namespace sparsp::ui
