#pragma once

#include <imgui.h>

#include <QPalette>
#include <QRectF>
#include <QString>
#include <functional>

#include "ui/viewport/picture.hpp"

// The few strokes that all views are drawn with, in pixels of the viewport.

namespace sparsp::ui {

// Each colour has one meaning, on every page. They are from Okabe and Ito's palette, which
// colour-blind readers can tell apart, and leave the blues to the ranks.
constexpr QRgb kComputing = 0xFF009E73;
constexpr QRgb kWaiting = 0xFFD55E00;
constexpr QRgb kTraffic = 0xFFE69F00;
constexpr QRgb kSummaries = 0xFFCC79A7;  ///< And the guard.
constexpr QRgb kDecoding = 0xFFF0E442;
constexpr QRgb kLoading = 0xFF999999;

[[nodiscard]] QRgb rank_colour(int rank);
[[nodiscard]] QRgb themed(QPalette::ColorRole role);
[[nodiscard]] QRgb ink();
[[nodiscard]] QRgb faint_ink();
[[nodiscard]] QRgb mix(QRgb from, QRgb to, double share);
[[nodiscard]] QRgb with_alpha(QRgb colour, double alpha);

/// Makes Dear ImGui's own controls follow the application's palette and font size.
void follow_theme();
/// The height of a line of text, which all other sizes are given in.
[[nodiscard]] double em();

[[nodiscard]] inline ImVec2 to_imgui(QPointF point) {
  return {static_cast<float>(point.x()), static_cast<float>(point.y())};
}
[[nodiscard]] QPointF pointer_place();
/// What is left of the current panel.
[[nodiscard]] QRectF free_area();
[[nodiscard]] bool is_pointed_at(const QRectF& area);
/// Takes the pointer's drags in `area`, and returns how far it has moved in this frame of one.
QPointF drag_in(const char* name, const QRectF& area);
/// The turns of the wheel over `area`.
[[nodiscard]] double wheel_in(const QRectF& area);
/// The largest rectangle of this shape in the middle of `area`.
[[nodiscard]] QRectF fit(QSizeF shape, const QRectF& area);

void fill(const QRectF& area, QRgb colour, double rounding = 0);
void outline(const QRectF& area, QRgb colour);
/// What is predicted is drawn hatched, and what is measured solid.
void hatch(const QRectF& area, QRgb colour);
void line(QPointF from, QPointF to, QRgb colour, double width = 1);
/// `anchor` says which point of the text lies at `at`: (0, 0) is its top left, (1, 1) its bottom
/// right.
void label(QPointF at, const QString& text, QRgb colour, QPointF anchor = {0, 0.5});
void draw_picture(const Picture& picture, const QRectF& area, const QRectF& part = {0, 0, 1, 1});
void rank_badge(QPointF centre, int rank, double radius, bool is_dim = false);
void tooltip(const QString& text);

/// A titled card with a line of explanation. A size of 0 takes all that is left.
void panel(const char* title, const QString& explanation, QSizeF size,
           const std::function<void()>& contents);
void paragraph(const QString& text, QRgb colour);
void legend(const std::vector<std::pair<QRgb, QString>>& entries);
/// Says in the middle of the free area why it is empty.
void placeholder(const QString& text);

}  // namespace sparsp::ui
