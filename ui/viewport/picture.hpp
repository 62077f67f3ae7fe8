#pragma once

#include <QImage>

namespace sparsp::ui {

/// An image to draw, whose address serves as its ImTextureID. The renderer uploads it when it
/// changes. Its format must be RGBA8888 or RGBX8888.
struct Picture {
  QImage image;
  bool is_smooth = true;  ///< Otherwise, enlarged pixels keep their edges.
};

}  // namespace sparsp::ui
