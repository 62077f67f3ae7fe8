#pragma once

#include <QImage>

namespace sparsp::ui {

/// An image to draw, whose address serves as its ImTextureID. The renderer uploads it when it
/// changes. Its format must be RGBA8888 or RGBX8888.
struct Picture {
  QImage image;
  bool is_smooth = true;   ///< Otherwise, enlarged pixels keep their edges.
  bool is_shared = false;  ///< The frame mailbox holds it or a later one, so it needs no upload.
};

}  // namespace sparsp::ui
