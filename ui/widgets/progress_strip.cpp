#include "ui/widgets/progress_strip.hpp"

#include <QProgressBar>
#include <cmath>

#include "ui/format.hpp"
#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

QString describe(const Engine::Status& status) {
  constexpr std::array kStages{"Reading the prompt", "Loading the model", "Step %1 of %2",
                               "Decoding frame %1 of %2"};
  if (const auto& download = status.download) {
    return "Downloading the model, " + format_bytes(static_cast<double>(download->done_bytes)) +
           " of " + format_bytes(static_cast<double>(download->total_bytes));
  }
  const auto [stage, done, total] = status.progress;
  QString text = kStages.at(static_cast<std::size_t>(stage));
  if (text.contains('%')) text = text.arg(std::min(done + 1, total)).arg(total);
  if (status.seconds_left > 1.0)
    text += ", " + predicted(format_seconds(std::round(status.seconds_left.value_or(0)))) + " left";
  return text;
}

}  // namespace

ProgressStrip::ProgressStrip(Shell& shell, QMenu& menu)
    : queue_(shell.queue),
      cancel_(shell.add_action(menu, "&Cancel", "cancel", {{"Ctrl+."}},
                               [this] { queue_.engine().cancel(); })),
      bar_(new QProgressBar),
      stage_(new LineLabel("stage")),
      message_(new LineLabel("message", QPalette::PlaceholderText)) {
  bar_->setObjectName("progress");
  bar_->setFixedWidth(12 * fontMetrics().height());
  bar_->setTextVisible(false);
  message_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins({});
  row->addWidget(bar_);
  row->addWidget(button_for(cancel_));
  row->addWidget(stage_, 3);
  row->addWidget(message_, 2);
  timer_.setSingleShot(true);
  connect(&timer_, &QTimer::timeout, this, [this] { message_->show_text(resting_); });
}

void ProgressStrip::refresh() {
  constexpr int kDownloadSteps = 1000;
  const Job* running = queue_.running();
  cancel_->setEnabled(running != nullptr);
  if (running == nullptr) {
    bar_->setRange(0, 1);
    bar_->setValue(0);
    stage_->show_text("Ready");
    return;
  }
  const Engine::Status status = queue_.engine().status();
  const auto& download = status.download;
  bar_->setRange(0, download ? kDownloadSteps : std::max(status.progress.total, 1));
  bar_->setValue(download ? static_cast<int>(kDownloadSteps * download->done_bytes /
                                             std::max<std::uint64_t>(download->total_bytes, 1))
                          : status.progress.done);
  const auto waiting = std::ranges::count(queue_.library().jobs(), JobState::waiting, &Job::state);
  stage_->show_text(describe(status) + ": " + running->title() +
                    (waiting > 0 ? QString(", and %1 waiting").arg(waiting) : ""));
}

void ProgressStrip::say(const QString& message) {
  constexpr int kMilliseconds = 8000;
  message_->show_text(message);
  timer_.start(kMilliseconds);
}

void ProgressStrip::set_resting_message(const QString& message) {
  resting_ = message;
  if (!timer_.isActive()) message_->show_text(message);
}

}  // namespace sparsp::ui
