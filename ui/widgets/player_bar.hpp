#pragma once

#include <QTimer>
#include <QWidget>

#include "ui/widgets/place.hpp"
#include "ui/widgets/speaker.hpp"

class QLabel;
class QSlider;

namespace sparsp::ui {

/// Plays the scene's clips, in step and with the first one's sound, while it is shown.
class PlayerBar : public QWidget {
 public:
  PlayerBar(Shell& shell, QMenu& menu);

  void refresh();

 protected:
  void showEvent(QShowEvent* /*event*/) override { go_on(); }
  void hideEvent(QHideEvent* /*event*/) override { go_on(); }

 private:
  [[nodiscard]] int frames() const;
  void seek(int frame);
  /// Starts the clock and the sound from the scene's time, or stops them.
  void go_on();
  void advance();

  Shell& shell_;
  Scene& scene_;
  QAction* play_;
  QAction* loop_;
  QAction* mute_;
  QSlider* slider_;
  QLabel* position_;
  bool is_playing_ = true;
  qint64 shown_clip_ = 0;
  double start_seconds_ = 0;
  QElapsedTimer clock_;
  QTimer timer_;
  Speaker speaker_;
};

}  // namespace sparsp::ui
