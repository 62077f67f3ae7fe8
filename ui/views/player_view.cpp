#include <cmath>

#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

void draw_captioned(const Picture& picture, const QString& caption, const QRectF& area) {
  const QRectF place = fit(picture.image.size(), area.adjusted(0, 0, 0, -1.6 * em()));
  draw_picture(picture, place);
  outline(place, themed(QPalette::Mid));
  const auto most = static_cast<qsizetype>(area.width() / (0.5 * em()));
  label({place.center().x(), place.bottom() + 0.9 * em()},
        caption.size() > most ? caption.left(most) + "…" : caption, faint_ink(), {0.5, 0.5});
}

void draw_controls(Scene& scene, int frames) {
  if (ImGui::Button(scene.is_playing ? "Pause" : "Play", to_imgui({4.5 * em(), 0}))) {
    scene.is_playing = !scene.is_playing;
    if (scene.is_playing && scene.frame + 1 == frames) scene.frame = 0;
  }
  ImGui::SameLine();
  ImGui::SetNextItemWidth(static_cast<float>(-5 * em()));
  int number = scene.frame + 1;
  if (ImGui::SliderInt("##frame", &number, 1, frames,
                       qUtf8Printable("Frame %d of " + QString::number(frames)),
                       ImGuiSliderFlags_NoInput)) {
    scene.frame = number - 1;
    scene.is_playing = false;
  }
  ImGui::SameLine();
  ImGui::Checkbox("Loop", &scene.loops);
}

}  // namespace

bool PlayerView::draw(Scene& scene) {
  const auto frames =
      static_cast<int>(std::max(scene.clip.frames.size(), scene.other_clip.frames.size()));
  QRectF area = free_area();
  pictures_[0].is_shared = scene.clip.frames.empty() && scene.is_preview_shared;
  if (scene.clip.frames.empty()) {
    pictures_[0].image = scene.preview;
    scene.preview.isNull() ? placeholder(scene.notice)
                           : draw_captioned(pictures_[0], scene.notice, area);
    return false;
  }
  constexpr double kLongestFrameSeconds = 0.25;  // longer means that the page was hidden
  if (scene.is_playing)
    spare_seconds_ += std::min<double>(ImGui::GetIO().DeltaTime, kLongestFrameSeconds);
  const auto due = static_cast<int>(spare_seconds_ * scene.clip.fps);
  spare_seconds_ -= 1.0 * due / scene.clip.fps;
  scene.frame += due;
  if (scene.frame >= frames) {
    scene.frame = scene.loops ? scene.frame % frames : frames - 1;
    scene.is_playing = scene.is_playing && scene.loops;
  }

  area.setBottom(area.bottom() - ImGui::GetFrameHeightWithSpacing());
  const int count = scene.other_clip.frames.empty() ? 1 : 2;
  const double width = (area.width() + em()) / count;
  for (int i = 0; i < count; ++i) {
    const Clip& clip = i == 0 ? scene.clip : scene.other_clip;
    pictures_[i].image = clip.frames[std::min<std::size_t>(scene.frame, clip.frames.size() - 1)];
    draw_captioned(pictures_[i], clip.title,
                   {area.left() + i * width, area.top(), width - em(), area.height()});
  }
  ImGui::Dummy(to_imgui({1, area.height()}));
  draw_controls(scene, frames);
  return scene.is_playing;
}

}  // namespace sparsp::ui
