#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

void draw_blocks(Pages& pages, Scene& scene) {
  const QRectF area = free_area();
  panel("Mask", "Rows are queries. Heads mix their colours. Scroll to zoom.",
        {0.38 * area.width(), 0}, [&] { pages.heatmap.draw(scene); });
  ImGui::SameLine();
  panel("Placement", "The rank that holds each part.", {0.34 * area.width(), 0},
        [&] { pages.placement.draw(scene); });
  ImGui::SameLine();
  ImGui::BeginGroup();
  panel("Error", "The guard's, for each head.", {0, 0.5 * area.height()},
        [&] { draw_errors(scene); });
  panel("Block",
        scene.facts.block < 0
            ? ""
            : QString("%1 of %2").arg(scene.facts.block + 1).arg(scene.summary().blocks()),
        {0, 0}, [&] { draw_block_facts(scene); });
  ImGui::EndGroup();
}

bool draw_run(Pages& pages, Scene& scene) {
  const auto held = scene.run ? scene.run->lock() : std::unique_lock<std::mutex>();
  if (!scene.has_run()) {
    placeholder(scene.run ? "This fills in once the run takes its first step."
                          : "This page shows how the cards shared the work on a clip that was made "
                            "here,\nor in a recording.");
    return false;
  }
  if (scene.page == Page::overview) {
    draw_overview(scene);
    return false;
  }
  scene.settle();
  if (scene.summary().steps[scene.step].spans.empty() && !scene.follows_run) {
    placeholder("The step cache skipped this step.");
    return false;
  }
  if (scene.page == Page::blocks) draw_blocks(pages, scene);
  if (scene.page == Page::timeline) pages.timeline.draw(scene);
  return scene.page == Page::what_if && pages.what_if.draw(scene);
}

}  // namespace

bool Pages::draw(Scene& scene) {
  follow_theme();
  ImGui::SetNextWindowPos({0, 0});
  ImGui::SetNextWindowSize(ImGui::GetIO().DisplaySize);
  ImGui::Begin("pages", nullptr,
               ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove |
                   ImGuiWindowFlags_NoScrollWithMouse | ImGuiWindowFlags_NoBackground);
  if (scene.page == Page::video) player.draw(scene);
  const bool wants_more = scene.page != Page::video && draw_run(*this, scene);
  ImGui::End();
  scene.zoom = 0;
  scene.pan = {};
  return wants_more;
}

}  // namespace sparsp::ui
