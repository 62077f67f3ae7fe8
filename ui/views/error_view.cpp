#include <QRegularExpression>
#include <algorithm>

#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

QString percent(double error) { return QString::number(100 * error, 'f', 1) + "%"; }

/// 0 where the budget is pinned.
double limit_of(const RunLayout& run) {
  static const QRegularExpression option(R"(\berror=([^,]+))");
  const auto sparsity = run.settings.find("sparsity");
  return sparsity == run.settings.end()
             ? 0
             : option.match(QString::fromStdString(sparsity->second)).captured(1).toDouble();
}

}  // namespace

void draw_errors(const Scene& scene) {
  const auto& layers = scene.summary().steps[scene.step].errors;
  const auto found = layers.find(scene.layer);
  if (found == layers.end()) {
    placeholder("The guard did not run here.");
    return;
  }
  const std::vector<float>& errors = found->second;
  const double limit = limit_of(scene.summary().layout);
  const double highest = std::ranges::max(errors);
  paragraph("At most " + percent(highest) +
                (limit > 0 ? ". The line is the limit, " + percent(limit) + "." : "."),
            ink());
  const QRectF area = free_area();
  const double most = 1.1 * std::max({highest, limit, 1e-9});
  const double width = area.width() / static_cast<double>(errors.size());
  fill(area, themed(QPalette::AlternateBase));
  for (int head = 0; head < std::ssize(errors); ++head) {
    const QRectF column(area.left() + head * width, area.top(), width, area.height());
    const double height = area.height() * errors[head] / most;
    const bool is_chosen = scene.head == Scene::kAllHeads || scene.head == head;
    fill({column.left() + 0.1 * width, area.bottom() - height, 0.8 * width, height},
         with_alpha(kSummaries, is_chosen ? 1 : 0.35));
    if (is_pointed_at(column))
      tooltip(QString("Head %1: %2").arg(head + 1).arg(percent(errors[head])));
  }
  const double y = area.bottom() - area.height() * limit / most;
  if (limit > 0) line({area.left(), y}, {area.right(), y}, ink());
}

}  // namespace sparsp::ui
