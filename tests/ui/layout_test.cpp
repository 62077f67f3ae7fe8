#include <QScrollArea>

#include "tests/ui/studio_window.hpp"

namespace sparsp::ui {
namespace {

void expect_whole(const QWidget& window) {
  for (const QWidget* widget : window.findChildren<QWidget*>()) {
    const QWidget& parent = *widget->parentWidget();
    // The form scrolls up and down.
    const bool scrolls = qobject_cast<QScrollArea*>(parent.parentWidget()) != nullptr;
    if (!widget->isVisible() || widget->isWindow() || widget->size().isEmpty()) continue;
    SCOPED_TRACE(widget->objectName().toStdString() + widget->metaObject()->className());
    EXPECT_LE(widget->geometry().right(), parent.width());
    EXPECT_TRUE(scrolls || widget->geometry().bottom() <= parent.height());
    if (widget->inherits("QAbstractButton") && !parent.inherits("QLineEdit")) {
      EXPECT_GE(widget->width(), widget->minimumSizeHint().width());
    }
    if (widget->inherits("QLabel") && widget->hasHeightForWidth()) {
      EXPECT_GE(widget->height(), widget->heightForWidth(widget->width()));
    }
  }
}

// With SPARSP_SCREENSHOTS, the clips have their usual size and the window fills the screen.
TEST_F(Studio, EveryPlaceFitsASmallScreenWithProgressAndCancelInSight) {
  const QSize size = screenshots_.isEmpty() ? QSize(1366, 700) : window_->screen()->size();
  window_->setGeometry({{}, size});
  type("prompt", "a blue square moving up on a yellow background");
  type("ranks", "2");
  type("guidance", "1");
  type("steps", "6");
  if (screenshots_.isEmpty()) make_it_small();
  type("seed", "1-3");
  generate();
  ASSERT_TRUE(eventually([&] { return !scene().preview.isNull(); }));
  screenshot("running");
  expect_whole(*window_);
  finish();
  press("Ctrl+2");
  click_clip(0);
  click_clip(1, Qt::ControlModifier);
  ASSERT_TRUE(comes_to_say("comparison", "PSNR"));
  await_clip();
  for (const char* theme : {"dark", "light"}) {
    for (const char* keys : {"Ctrl+1", "Ctrl+2", "Ctrl+4", "Ctrl+5", "Ctrl+6", "Ctrl+7"}) {
      SCOPED_TRACE(keys);
      press(keys);
      screenshot(QString("%1-%2").arg(theme, QString(keys).right(1)));
      EXPECT_EQ(window_->size(), size);
      EXPECT_TRUE(find<QProgressBar>("progress").isVisible());
      EXPECT_TRUE(find<QAbstractButton>("cancel").isVisible());
      expect_whole(*window_);
    }
    press("Ctrl+D");
  }
}

}  // namespace
}  // namespace sparsp::ui
