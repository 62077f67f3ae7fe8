#include "ui/library/clip_details.hpp"

#include <QHeaderView>
#include <QJsonArray>
#include <QJsonDocument>

#include "ui/format.hpp"
#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

using Details = std::vector<std::pair<QString, QString>>;

/// Every clip has the same rows, in the order of the options.
Details details_of(const Job& job) {
  const QJsonObject comment = QJsonDocument::fromJson(job.comment.toUtf8()).object();
  const auto text_of = [](const QJsonValue& value) { return value.toVariant().toString(); };
  QStringList loras;
  for (const auto& entry : comment["loras"].toArray()) {
    const QJsonObject lora = entry.toObject();
    loras << text_of(lora["file"]) + " at " + text_of(lora["strength"]) +
                 (lora.contains("strength_2") ? " and " + text_of(lora["strength_2"]) : "");
  }
  Details details{{"made in", job.seconds > 0 ? format_seconds(job.seconds) : ""}};
  for (const Option& option : all_options()) {
    const QString name = option.name.c_str();
    const std::vector<std::string> own = option.get(job.settings);
    QString text = text_of(comment[QString(name).replace('-', '_')]);
    // The comment has no hardware, and names the parts apart.
    if (option.scope == Option::Scope::hardware && text.isEmpty() && own != option.get({}))
      text = own[0].c_str();
    if (option.kind == Option::Kind::loras) text = loras.join(", ");
    details.emplace_back(name, text);
  }
  const QJsonObject parts = comment["parts"].toObject();
  for (const char* part : {"transformer", "transformer_2", "text_encoder", "vae"})
    details.emplace_back(QString(part).replace('_', ' ') + " file", text_of(parts[part]));
  return details;
}

}  // namespace

ClipDetails::ClipDetails() {
  setObjectName("details");
  setRootIsDecorated(false);
  setSelectionMode(NoSelection);
  setTextElideMode(Qt::ElideMiddle);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setFixedHeight(9 * fontMetrics().height());
}

void ClipDetails::show_jobs(const Job* job, const Job* other) {
  clear();
  setColumnCount(other != nullptr ? 3 : 2);
  setHeaderLabels(other != nullptr ? QStringList{"What differs", "Left", "Right"}
                                   : QStringList{"Setting", "Value"});
  header()->setSectionResizeMode(QHeaderView::Stretch);
  header()->setSectionResizeMode(0, QHeaderView::ResizeToContents);
  if (job == nullptr) return;
  const Details left = details_of(*job);
  const Details right = details_of(other != nullptr ? *other : Job());
  for (std::size_t row = 0; row < left.size(); ++row) {
    if (left[row] == right[row]) continue;
    auto* item = new QTreeWidgetItem(
        this, {left[row].first, left[row].second.simplified(), right[row].second.simplified()});
    item->setToolTip(1, plain_tip(left[row].second));
    item->setToolTip(2, plain_tip(right[row].second));
  }
}

}  // namespace sparsp::ui
