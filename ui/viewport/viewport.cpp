#include "ui/viewport/viewport.hpp"

#include <QGuiApplication>
#include <QMouseEvent>
#include <QPalette>

#include "ui/viewport/font_atlas.hpp"
#include "ui/viewport/imgui_renderer.hpp"

namespace sparsp::ui {

Viewport::Viewport(QVulkanInstance& vulkan, FrameMailbox& mailbox, Handlers handlers)
    : mailbox_(mailbox), handlers_(std::move(handlers)), context_(ImGui::CreateContext()) {
  constexpr int kFrameMilliseconds = 16;
  setSurfaceType(VulkanSurface);
  setVulkanInstance(&vulkan);
  // Tab could not lead out of it again. Its keys belong to the widgets around it.
  setFlag(Qt::WindowDoesNotAcceptFocus);
  ImGui::SetCurrentContext(context_);
  ImGui::GetIO().IniFilename = nullptr;
  ImGui::GetIO().BackendFlags |= ImGuiBackendFlags_RendererHasVtxOffset;
  timer_.setInterval(kFrameMilliseconds);
  connect(&timer_, &QTimer::timeout, this, &Viewport::render_or_give_up);
  clock_.start();
}

Viewport::~Viewport() {
  renderer_.reset();
  ImGui::DestroyContext(context_);
}

void Viewport::wake(int frames) {
  frames_due_ = std::max(frames_due_, frames);
  if (!timer_.isActive() && !has_failed_) timer_.start();
}

void Viewport::note(const Pointer& pointer) {
  // Moves between two changes of the buttons need no frame of their own.
  const std::size_t count = pointers_.size();
  if (count > 1 && pointers_[count - 2].buttons == pointer.buttons &&
      pointers_.back().buttons == pointer.buttons) {
    pointers_.back() = {pointer.place, pointer.buttons, pointers_.back().wheel + pointer.wheel};
  } else {
    pointers_.push_back(pointer);
  }
  wake();
}

bool Viewport::event(QEvent* event) {
  const QEvent::Type type = event->type();
  if (const auto* wheel = dynamic_cast<QWheelEvent*>(event)) {
    note({wheel->position(), wheel->buttons(),
          static_cast<float>(wheel->angleDelta().y()) / float{QWheelEvent::DefaultDeltasPerStep}});
  } else if (const auto* mouse = dynamic_cast<QMouseEvent*>(event)) {
    note({mouse->position(), mouse->buttons()});
  } else if (type == QEvent::Leave) {
    note({.buttons = pointers_.back().buttons});
  } else if (type == QEvent::Expose || type == QEvent::Resize) {
    wake();
  } else if (const auto* surface = dynamic_cast<QPlatformSurfaceEvent*>(event)) {
    if (surface->surfaceEventType() == QPlatformSurfaceEvent::SurfaceAboutToBeDestroyed)
      renderer_.reset();
  }
  return QWindow::event(event);
}

void Viewport::feed_input() {
  if (pointers_.size() > 1) pointers_.pop_front();
  Pointer& pointer = pointers_.front();
  const QPointF place = pointer.place * devicePixelRatio();
  const QSize pixels = size() * devicePixelRatio();
  ImGuiIO& io = ImGui::GetIO();
  io.DisplaySize = {static_cast<float>(pixels.width()), static_cast<float>(pixels.height())};
  io.DeltaTime = 1e-3F * static_cast<float>(std::max<qint64>(clock_.restart(), 1));
  io.MousePos = {static_cast<float>(place.x()), static_cast<float>(place.y())};
  io.MouseDown[0] = pointer.buttons.testFlag(Qt::LeftButton);
  io.MouseWheel = std::exchange(pointer.wheel, 0);
}

void Viewport::render() {
  if (!renderer_) {
    renderer_ = std::make_unique<ImGuiRenderer>(*this, mailbox_);
    handlers_.on_ready(renderer_->device_name());
  }
  ImGui::SetCurrentContext(context_);
  if (std::exchange(font_scale_, devicePixelRatio()) != devicePixelRatio())
    build_font_atlas(QGuiApplication::font(), font_scale_, font_);
  feed_input();
  ImGui::NewFrame();
  const bool wants_more = handlers_.draw();
  ImGui::Render();
  if (!renderer_->draw(*ImGui::GetDrawData(), QGuiApplication::palette().color(QPalette::Window)))
    return;
  ++frames_drawn_;
  if (!wants_more && pointers_.size() == 1) --frames_due_;
}

void Viewport::render_or_give_up() {
  if (frames_due_ <= 0 || !isExposed()) {
    timer_.stop();
    return;
  }
  try {
    render();
  } catch (const std::exception& error) {
    has_failed_ = true;
    timer_.stop();
    renderer_.reset();
    handlers_.on_failure(error.what());
  }
}

}  // namespace sparsp::ui
