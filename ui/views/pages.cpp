#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

/// Users count from 1.
bool choose(const char* name, int& index, int least, int count, const QString& text, double width) {
  int number = index + 1;
  ImGui::SetNextItemWidth(static_cast<float>(width));
  const bool has_changed = ImGui::SliderInt(name, &number, least + 1, count, qUtf8Printable(text),
                                            ImGuiSliderFlags_NoInput);
  index = number - 1;
  ImGui::SameLine();
  return has_changed;
}

void draw_cursor(Scene& scene, Page page) {
  const RunLayout& run = scene.summary().layout;
  const bool has_layer = page != Page::traffic;
  const bool has_head = page == Page::blocks;
  const double width =
      (free_area().width() - 6 * em()) / (1 + int(has_layer) + int(has_head)) - 0.6 * em();
  const auto steps = static_cast<int>(scene.summary().steps.size());
  if (choose("##step", scene.step, scene.summary().first_step(), steps,
             QString("Step %d of ") + QString::number(run.steps), width))
    scene.follows_run = false;
  if (has_layer && choose("##layer", scene.layer, 0, run.layers,
                          QString("Layer %d of ") + QString::number(run.layers), width))
    scene.follows_run = false;
  if (has_head) {
    choose("##head", scene.head, Scene::kAllHeads, run.shape.heads,
           scene.head == Scene::kAllHeads
               ? "All heads, summed"
               : QString("Head %d of ") + QString::number(run.shape.heads),
           width);
  }
  ImGui::Checkbox("Latest", &scene.follows_run);
  if (ImGui::IsItemHovered()) tooltip("Keep up with the run as it goes");
}

bool draw_run(Pages& pages, Scene& scene) {
  const auto held = scene.run ? scene.run->lock() : std::unique_lock<std::mutex>();
  if (scene.run && !scene.run->error().empty())
    paragraph(QString::fromStdString(scene.run->error()), kVermilion);
  if (!scene.has_run()) {
    placeholder(scene.run ? "This fills in once the run takes its first step."
                          : "Generate a video, pick one on the right, or open a recording.\nThis "
                            "page then shows how the ranks shared the work.");
    return false;
  }
  draw_cursor(scene, pages.shown);
  scene.settle();
  if (scene.summary().steps[scene.step].spans.empty() && !scene.follows_run) {
    placeholder("The step cache skipped this step.");
    return false;
  }
  if (pages.shown == Page::traffic) draw_traffic(scene);
  if (pages.shown == Page::timeline) pages.timeline.draw(scene);
  if (pages.shown == Page::what_if) return pages.what_if.draw(scene);
  if (pages.shown != Page::blocks) return false;
  const QRectF area = free_area();
  panel("Sparsity", "Each row's queries attend to the marked keys.", {0.55 * area.width(), 0},
        [&] { pages.heatmap.draw(scene); });
  ImGui::SameLine();
  ImGui::BeginGroup();
  panel("Placement", "The rank that holds each part of the video.",
        {0, area.height() - 11.5 * em()}, [&] { pages.placement.draw(scene); });
  panel("Block",
        scene.facts.block < 0
            ? ""
            : QString("%1 of %2").arg(scene.facts.block + 1).arg(scene.summary().blocks()),
        {0, 0}, [&] { draw_block_facts(scene); });
  ImGui::EndGroup();
  return false;
}

}  // namespace

bool Pages::draw(Scene& scene) {
  follow_theme();
  ImGui::SetNextWindowPos({0, 0});
  ImGui::SetNextWindowSize(ImGui::GetIO().DisplaySize);
  ImGui::Begin("pages", nullptr,
               ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove |
                   ImGuiWindowFlags_NoScrollWithMouse | ImGuiWindowFlags_NoBackground);
  const bool wants_more = shown == Page::video ? player.draw(scene) : draw_run(*this, scene);
  ImGui::End();
  return wants_more;
}

}  // namespace sparsp::ui
