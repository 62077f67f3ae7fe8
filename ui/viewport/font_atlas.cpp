#include "ui/viewport/font_atlas.hpp"

#include <imgui.h>

#include <QFontInfo>
#include <QFontMetrics>
#include <QPainter>

namespace sparsp::ui {

// Qt draws the glyphs, so the viewport matches the widgets around it and needs no font file.
void build_font_atlas(QFont font, double scale, Picture& atlas) {
  font.setPixelSize(qRound(QFontInfo(font).pixelSize() * scale));
  font.setStyleStrategy(QFont::NoSubpixelAntialias);
  const QFontMetrics metrics(font);
  static constexpr std::array<ImWchar, 3> kOnlySpace{' ', ' ', 0};
  ImFontConfig config;
  config.SizePixels = static_cast<float>(metrics.height());
  config.GlyphRanges = kOnlySpace.data();
  ImFontAtlas& fonts = *ImGui::GetIO().Fonts;
  fonts.Clear();
  fonts.TexDesiredWidth = 1024;
  ImFont* face = fonts.AddFontDefault(&config);

  constexpr int kMargin = 2;
  std::vector<std::pair<QChar, int>> places;
  for (const auto& [first, last] :
       {std::pair(0x20, 0x7E), {0xA1, 0x17F}, {0x386, 0x45F}, {0x2013, 0x2026}, {0x2248, 0x2248}}) {
    for (int code = first; code <= last; ++code) {
      const int advance = metrics.horizontalAdvance(QChar(code));
      places.emplace_back(QChar(code),
                          fonts.AddCustomRectFontGlyph(face, static_cast<ImWchar>(code),
                                                       advance + 2 * kMargin, metrics.height(),
                                                       static_cast<float>(advance), {-kMargin, 0}));
    }
  }
  unsigned char* pixels = nullptr;
  int width = 0;
  int height = 0;
  fonts.GetTexDataAsRGBA32(&pixels, &width, &height);
  atlas.image = QImage(pixels, width, height, QImage::Format_RGBA8888).copy();
  QPainter painter(&atlas.image);
  painter.setFont(font);
  painter.setPen(Qt::white);
  for (const auto& [letter, index] : places) {
    const ImFontAtlasCustomRect& place = *fonts.GetCustomRectByIndex(index);
    painter.setClipRect(place.X, place.Y, place.Width, place.Height);
    painter.drawText(place.X + kMargin, place.Y + metrics.ascent(), letter);
  }
  fonts.SetTexID(&atlas);
}

}  // namespace sparsp::ui
