#pragma once

#include <QElapsedTimer>
#include <QTimer>
#include <QWindow>
#include <deque>
#include <functional>

#include "ui/viewport/picture.hpp"

struct ImGuiContext;

namespace sparsp::ui {

class FrameMailbox;
class ImGuiRenderer;

/// A Vulkan window filled by Dear ImGui. It draws only after input or a call of wake().
/// QVulkanWindow would not let a frame wait on semaphores of ours.
class Viewport : public QWindow {
 public:
  struct Handlers {
    /// Called inside a frame. Returns whether it wants another.
    std::function<bool()> draw;
    std::function<void(const QString& device)> on_ready;
    std::function<void(const QString& reason)> on_failure;
  };

  Viewport(QVulkanInstance& vulkan, FrameMailbox& mailbox, Handlers handlers);
  ~Viewport() override;

  /// Tooltips and linked views settle a frame late.
  void wake(int frames = 2);
  [[nodiscard]] int frames_drawn() const { return frames_drawn_; }

 protected:
  bool event(QEvent* event) override;

 private:
  struct Pointer {
    QPointF place{-1e6, -1e6};
    Qt::MouseButtons buttons;
    float wheel = 0;
  };

  void note(const Pointer& pointer);
  void feed_input();
  void render();
  void render_or_give_up();

  FrameMailbox& mailbox_;
  Handlers handlers_;
  ImGuiContext* context_;
  Picture font_;
  double font_scale_ = 0;
  std::unique_ptr<ImGuiRenderer> renderer_;
  bool has_failed_ = false;
  /// Dear ImGui sees one state a frame, and would miss a click that is over between two.
  std::deque<Pointer> pointers_{{}};
  QTimer timer_;
  QElapsedTimer clock_;
  int frames_due_ = 0;
  int frames_drawn_ = 0;
};

}  // namespace sparsp::ui
