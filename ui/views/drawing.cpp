#include "ui/views/drawing.hpp"

#include <QGuiApplication>
#include <array>
#include <cmath>
#include <utility>

namespace sparsp::ui {
namespace {

ImU32 packed(QRgb colour) {
  return IM_COL32(qRed(colour), qGreen(colour), qBlue(colour), qAlpha(colour));
}
ImDrawList& canvas() { return *ImGui::GetWindowDrawList(); }
float ems(double count) { return static_cast<float>(std::round(count * em())); }
QPointF from_imgui(ImVec2 point) { return {point.x, point.y}; }
QPointF size_of_text(const QString& text) {
  return from_imgui(ImGui::CalcTextSize(qUtf8Printable(text)));
}

}  // namespace

QRgb rank_colour(int rank) {
  constexpr std::array kColours{0xFF56B4E9, 0xFF3F3FD9, 0xFFC9E9FF, 0xFF0072B2,
                                0xFFA99BFF, 0xFF17406B, 0xFF6FF3FF, 0xFF6B21B8};
  return kColours[rank % kColours.size()];
}

QRgb themed(QPalette::ColorRole role) { return QGuiApplication::palette().color(role).rgba(); }
QRgb ink() { return themed(QPalette::Text); }
QRgb faint_ink() { return themed(QPalette::PlaceholderText); }

QRgb mix(QRgb from, QRgb to, double share) {
  const auto channel = [&](int (*of)(QRgb)) { return qRound(std::lerp(of(from), of(to), share)); };
  return qRgb(channel(qRed), channel(qGreen), channel(qBlue));
}

QRgb with_alpha(QRgb colour, double alpha) {
  return qRgba(qRed(colour), qGreen(colour), qBlue(colour), qRound(255 * alpha));
}

void follow_theme() {
  ImGuiStyle& style = ImGui::GetStyle();
  const auto paint = [&](QRgb colour, std::initializer_list<ImGuiCol> parts) {
    for (const ImGuiCol part : parts)
      style.Colors[part] = ImGui::ColorConvertU32ToFloat4(packed(colour));
  };
  const QRgb button = themed(QPalette::Button);
  paint(ink(), {ImGuiCol_Text});
  paint(themed(QPalette::Window), {ImGuiCol_WindowBg});
  paint(themed(QPalette::Base), {ImGuiCol_ChildBg});
  paint(themed(QPalette::ToolTipBase), {ImGuiCol_PopupBg});
  paint(themed(QPalette::Mid),
        {ImGuiCol_Border, ImGuiCol_TableBorderLight, ImGuiCol_TableBorderStrong});
  paint(button, {ImGuiCol_FrameBg, ImGuiCol_Button, ImGuiCol_TableHeaderBg});
  paint(mix(button, ink(), 0.12), {ImGuiCol_FrameBgHovered, ImGuiCol_FrameBgActive,
                                   ImGuiCol_ButtonHovered, ImGuiCol_ButtonActive});
  paint(themed(QPalette::Highlight), {ImGuiCol_CheckMark, ImGuiCol_SliderGrabActive});
  paint(with_alpha(themed(QPalette::Highlight), 0.7), {ImGuiCol_SliderGrab});
  style.WindowPadding = {ems(0.6), ems(0.6)};
  style.FramePadding = {ems(0.5), ems(0.25)};
  style.ItemSpacing = {ems(0.6), ems(0.45)};
  style.CellPadding = {ems(0.5), ems(0.3)};
  style.ChildRounding = style.FrameRounding = style.GrabRounding = style.PopupRounding = ems(0.25);
  style.WindowBorderSize = 0;
}

double em() { return ImGui::GetFontSize(); }
QPointF pointer_place() { return from_imgui(ImGui::GetIO().MousePos); }

QRectF free_area() {
  const ImVec2 size = ImGui::GetContentRegionAvail();
  return {from_imgui(ImGui::GetCursorScreenPos()),
          QSizeF(std::max(size.x, 1.0F), std::max(size.y, 1.0F))};
}

bool is_pointed_at(const QRectF& area) {
  return ImGui::IsWindowHovered(ImGuiHoveredFlags_AllowWhenBlockedByActiveItem) &&
         area.contains(pointer_place());
}

QPointF drag_in(const char* name, const QRectF& area) {
  ImGui::SetCursorScreenPos(to_imgui(area.topLeft()));
  ImGui::InvisibleButton(name,
                         to_imgui({std::max(area.width(), 1.0), std::max(area.height(), 1.0)}));
  return ImGui::IsItemActive() && ImGui::IsMouseDragging(0) ? from_imgui(ImGui::GetIO().MouseDelta)
                                                            : QPointF();
}

double wheel_in(const QRectF& area) { return is_pointed_at(area) ? ImGui::GetIO().MouseWheel : 0; }

QRectF fit(QSizeF shape, const QRectF& area) {
  QRectF result({}, shape.scaled(area.size(), Qt::KeepAspectRatio));
  result.moveCenter(area.center());
  return result;
}

void fill(const QRectF& area, QRgb colour, double rounding) {
  canvas().AddRectFilled(to_imgui(area.topLeft()), to_imgui(area.bottomRight()), packed(colour),
                         static_cast<float>(rounding));
}

void outline(const QRectF& area, QRgb colour) {
  canvas().AddRect(to_imgui(area.topLeft()), to_imgui(area.bottomRight()), packed(colour));
}

void line(QPointF from, QPointF to, QRgb colour, double width) {
  canvas().AddLine(to_imgui(from), to_imgui(to), packed(colour), static_cast<float>(width));
}

void hatch(const QRectF& area, QRgb colour) {
  canvas().PushClipRect(to_imgui(area.topLeft()), to_imgui(area.bottomRight()), true);
  const double gap = 0.5 * em();
  for (int stroke = 0; stroke * gap < area.width() + area.height(); ++stroke) {
    const double x = area.left() + stroke * gap;
    line({x - area.height(), area.bottom()}, {x, area.top()}, colour);
  }
  canvas().PopClipRect();
  outline(area, colour);
}

void label(QPointF at, const QString& text, QRgb colour, QPointF anchor) {
  const QPointF size = size_of_text(text);
  canvas().AddText(to_imgui(at - QPointF(size.x() * anchor.x(), size.y() * anchor.y())),
                   packed(colour), qUtf8Printable(text));
}

void draw_picture(const Picture& picture, const QRectF& area, const QRectF& part) {
  if (picture.image.isNull()) return;
  canvas().AddImage(const_cast<Picture*>(&picture), to_imgui(area.topLeft()),
                    to_imgui(area.bottomRight()), to_imgui(part.topLeft()),
                    to_imgui(part.bottomRight()));
}

void rank_badge(QPointF centre, int rank, double radius, bool is_dim) {
  const QRgb colour = mix(rank_colour(rank), themed(QPalette::Base), is_dim ? 0.75 : 0);
  canvas().AddCircleFilled(to_imgui(centre), static_cast<float>(radius), packed(colour));
  label(centre, QString::number(rank), qGray(colour) > 110 ? qRgb(0, 0, 0) : qRgb(255, 255, 255),
        {0.5, 0.5});
}

void tooltip(const QString& text) { ImGui::SetTooltip("%s", qUtf8Printable(text)); }

void panel(const char* title, const QString& explanation, QSizeF size,
           const std::function<void()>& contents) {
  if (ImGui::BeginChild(title, to_imgui({size.width(), size.height()}), true,
                        ImGuiWindowFlags_NoScrollbar | ImGuiWindowFlags_NoScrollWithMouse)) {
    ImGui::TextUnformatted(title);
    if (size_of_text(title + explanation).x() + em() < free_area().width()) ImGui::SameLine();
    paragraph(explanation, faint_ink());
    contents();
  }
  ImGui::EndChild();
}

void paragraph(const QString& text, QRgb colour) {
  ImGui::PushStyleColor(ImGuiCol_Text, packed(colour));
  ImGui::TextWrapped("%s", qUtf8Printable(text));
  ImGui::PopStyleColor();
}

void legend(const std::vector<std::pair<QRgb, QString>>& entries) {
  const QRectF area = free_area();
  QPointF at = area.topLeft();
  for (const auto& [colour, name] : entries) {
    const double width = size_of_text(name).x() + em();
    if (at.x() + width > area.right()) at = {area.left(), at.y() + 1.2 * em()};
    const QRectF swatch(at.x(), at.y() + 0.15 * em(), 0.7 * em(), 0.7 * em());
    fill(swatch, colour);
    outline(swatch, themed(QPalette::Mid));
    label(at + QPointF(em(), 0), name, faint_ink(), {0, 0});
    at.rx() += width + 0.8 * em();
  }
  ImGui::Dummy(to_imgui({1, at.y() - area.top() + em()}));
}

void placeholder(const QString& text) {
  const QRectF area = free_area();
  const QStringList lines = text.split('\n');
  double y = area.center().y() - 0.65 * em() * static_cast<double>(lines.size() - 1);
  for (const QString& one : lines)
    label({area.center().x(), std::exchange(y, y + 1.3 * em())}, one, faint_ink(), {0.5, 0.5});
}

}  // namespace sparsp::ui
