#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {

void PlayerView::draw(const Scene& scene) {
  const QRectF area = free_area();
  const bool is_live = scene.clip.frames.empty();
  if (is_live && scene.preview.isNull()) {
    placeholder(scene.notice);
    return;
  }
  pictures_[0].is_shared = is_live && scene.is_preview_shared;
  const int count = scene.other_clip.frames.empty() ? 1 : 2;
  const double width = (area.width() + em()) / count;
  for (int i = 0; i < count; ++i) {
    pictures_.at(i).image =
        is_live ? scene.preview : (i == 0 ? scene.clip : scene.other_clip).frame_at(scene.seconds);
    const QRectF place =
        fit(pictures_.at(i).image.size(), {area.left() + i * width, area.top(), width - em(),
                                           area.height() - (is_live ? 1.6 * em() : 0)});
    draw_picture(pictures_.at(i), place);
    outline(place, themed(QPalette::Mid));
    if (is_live)
      label({place.center().x(), place.bottom() + 0.9 * em()}, scene.notice, faint_ink(),
            {0.5, 0.5});
  }
}

}  // namespace sparsp::ui
