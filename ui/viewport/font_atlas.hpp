#pragma once

#include <QFont>

#include "ui/viewport/picture.hpp"

namespace sparsp::ui {

/// Gives the current Dear ImGui context the desktop's own font, for Latin, Greek and Cyrillic.
/// `scale` is the display's pixel ratio.
void build_font_atlas(QFont font, double scale, Picture& atlas);

}  // namespace sparsp::ui
