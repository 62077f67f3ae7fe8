#include "ui/widgets/player_bar.hpp"

#include <QMenu>
#include <cmath>

#include "ui/widgets/controls.hpp"

namespace sparsp::ui {

PlayerBar::PlayerBar(Shell& shell, QMenu& menu)
    : shell_(shell),
      scene_(shell.selection.scene()),
      play_(shell.add_action(menu, "&Play or pause", "play", {{"Ctrl+Space"}},
                             [this] {
                               is_playing_ = !is_playing_;
                               if (is_playing_ && slider_->value() + 1 == frames())
                                 scene_.seconds = 0;
                               go_on();
                             })),
      loop_(shell.add_action(menu, "L&oop", "loop", {}, [] {})),
      mute_(shell.add_action(menu, "&Mute", "mute", {{"Ctrl+M"}}, [this] { go_on(); })),
      slider_(new QSlider(Qt::Horizontal)),
      position_(new QLabel) {
  constexpr int kTickMilliseconds = 8;
  shell.add_action(menu, "Frame before", "frame-before", {{"Ctrl+["}},
                   [this] { seek(slider_->value() - 1); });
  shell.add_action(menu, "Frame after", "frame-after", {{"Ctrl+]"}},
                   [this] { seek(slider_->value() + 1); });
  loop_->setCheckable(true);
  loop_->setChecked(true);
  mute_->setCheckable(true);
  slider_->setObjectName("playhead");
  slider_->setAccessibleName("Frame");
  connect(slider_, &QSlider::valueChanged, this, &PlayerBar::seek);
  position_->setMinimumWidth(fontMetrics().horizontalAdvance("Frame 000 of 000"));
  QToolButton* play = button_for(play_);
  play->setMinimumWidth(fontMetrics().horizontalAdvance("Pause") + 2 * fontMetrics().height());
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins({});
  row->addWidget(play);
  row->addWidget(slider_, 1);
  for (QWidget* widget :
       std::initializer_list<QWidget*>{position_, button_for(loop_), button_for(mute_)})
    row->addWidget(widget);
  timer_.setInterval(kTickMilliseconds);
  connect(&timer_, &QTimer::timeout, this, &PlayerBar::advance);
  go_on();
}

int PlayerBar::frames() const {
  return qRound(std::max(scene_.clip.seconds(), scene_.other_clip.seconds()) * scene_.clip.fps);
}

void PlayerBar::refresh() {
  const qint64 clip = scene_.clip.frames.empty() ? 0 : scene_.clip.frames[0].cacheKey();
  if (std::exchange(shown_clip_, clip) == clip) return;
  is_playing_ = true;
  go_on();
}

void PlayerBar::seek(int frame) {
  if (frames() == 0) return;
  is_playing_ = false;
  scene_.seconds = 1.0 * std::clamp(frame, 0, frames() - 1) / scene_.clip.fps;
  go_on();
}

void PlayerBar::go_on() {
  const bool runs = is_playing_ && frames() > 0 && isVisible();
  setEnabled(frames() > 0);
  play_->setIconText(runs ? "Pause" : "Play");
  mute_->setEnabled(scene_.clip.sound.sample_rate > 0);
  runs ? timer_.start() : timer_.stop();
  speaker_.stop();
  if (runs && !mute_->isChecked())
    shell_.guarded([this] { speaker_.play(scene_.clip.sound, scene_.seconds); });
  start_seconds_ = scene_.seconds;
  clock_.start();
  advance();
}

void PlayerBar::advance() {
  const int fps = scene_.clip.fps;
  if (timer_.isActive())
    scene_.seconds = start_seconds_ + 1e-3 * static_cast<double>(clock_.elapsed());
  const auto frame = static_cast<int>(scene_.seconds * fps + 1e-6);
  if (frame >= frames() && timer_.isActive()) {
    is_playing_ = loop_->isChecked();
    scene_.seconds = is_playing_ ? 0 : std::max(frames() - 1.0, 0.0) / fps;
    go_on();
    return;
  }
  const QSignalBlocker quiet(slider_);
  if (frame != slider_->value()) shell_.redraw();
  slider_->setRange(0, std::max(frames() - 1, 0));
  slider_->setValue(frame);
  position_->setText(frames() > 0 ? QString("Frame %1 of %2").arg(frame + 1).arg(frames()) : "");
}

}  // namespace sparsp::ui
