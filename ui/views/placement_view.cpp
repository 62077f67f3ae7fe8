#include <algorithm>
#include <utility>

#include "ui/views/drawing.hpp"
#include "ui/views/views.hpp"

namespace sparsp::ui {
namespace {

QString ranks_in(std::uint64_t ranks) {
  QStringList numbers;
  for (int rank = 0; ranks != 0; ++rank, ranks >>= 1U) {
    if ((ranks & 1U) != 0) numbers << QString::number(rank);
  }
  return numbers.isEmpty() ? "no other rank"
                           : (numbers.size() == 1 ? "rank " : "ranks ") + numbers.join(", ");
}

/// The first and last of the grid's times at which the block has tokens.
std::pair<int, int> times_of(int block, const RunLayout& run) {
  const std::size_t first =
      std::min(run.tokens.size() - 1, std::size_t(block) * run.shape.block_size);
  const auto tokens =
      std::span(run.tokens)
          .subspan(first, std::min<std::size_t>(run.shape.block_size, run.tokens.size() - first));
  const auto [lowest, highest] = std::ranges::minmax(tokens);
  return {lowest / (run.grid[1] * run.grid[2]), highest / (run.grid[1] * run.grid[2])};
}

}  // namespace

void PlacementView::paint(const Scene& scene, int time) {
  const RunSummary& run = scene.summary();
  const auto [times, rows, columns] = run.layout.grid;
  overlay_.image = QImage(columns, rows, QImage::Format_RGBA8888);
  for (int cell = 0; cell < rows * columns; ++cell) {
    const int block = run.block_of_token[time * rows * columns + cell];
    QRgb colour = with_alpha(rank_colour(run.layout.home[block]), 0.55);
    if (block == scene.facts.block) {
      colour = qRgba(255, 255, 255, 220);
    } else if (scene.facts.block >= 0) {
      const double share = scene.facts.attends[block];
      colour = with_alpha(mix(qRgb(0, 0, 0), colour, share), 0.85 - 0.3 * share);
    }
    overlay_.image.setPixelColor(cell % columns, cell / columns, QColor::fromRgba(colour));
  }
}

void PlacementView::draw(Scene& scene) {
  const RunSummary& run = scene.summary();
  const auto [times, rows, columns] = run.layout.grid;
  // Without the video, the slider goes through the grid's own times.
  const int frames = scene.clip.frames.empty() ? times : static_cast<int>(scene.clip.frames.size());
  const int stride = times > 1 ? std::max(1, (frames - 1) / (times - 1)) : 1;
  scene.frame = std::min(scene.frame, frames - 1);
  int time = std::min((scene.frame + stride - 1) / stride, times - 1);
  if (std::exchange(shown_block_, scene.facts.block) != scene.facts.block && shown_block_ >= 0 &&
      !run.is_text(shown_block_)) {
    const auto [first, last] = times_of(shown_block_, run.layout);
    if (time < first || time > last) scene.frame = stride * (time = (first + last) / 2);
  }
  std::vector<std::pair<QRgb, QString>> entries;
  for (int rank = 0; rank <= std::ranges::max(run.layout.home); ++rank)
    entries.emplace_back(rank_colour(rank),
                         (rank == 0 || run.ranks() <= 4 ? "Rank " : "") + QString::number(rank));
  legend(entries);

  const QRectF space = free_area().adjusted(0, 0, 0, -ImGui::GetFrameHeightWithSpacing());
  const QRectF area = fit(QSizeF(columns, rows), space);
  // In grey, so that the ranks' colours are those of the legend.
  if (const QImage picture = scene.picture();
      std::exchange(shown_picture_, picture.cacheKey()) != picture.cacheKey()) {
    frame_.image =
        picture.convertToFormat(QImage::Format_Grayscale8).convertToFormat(QImage::Format_RGBX8888);
  }
  paint(scene, time);
  fill(area, qRgb(32, 32, 32));
  draw_picture(frame_, area);
  draw_picture(overlay_, area);
  if (is_pointed_at(area)) {
    const QPointF cell = (pointer_place() - area.topLeft()) * columns / area.width();
    const int token = (time * rows + std::min(static_cast<int>(cell.y()), rows - 1)) * columns +
                      std::min(static_cast<int>(cell.x()), columns - 1);
    const int block = scene.pointed_block = run.block_of_token[token];
    tooltip(QString("Block %1, on rank %2").arg(block + 1).arg(run.layout.home[block]));
    if (ImGui::IsMouseClicked(0)) scene.pinned_block = scene.pinned_block == block ? -1 : block;
  }
  ImGui::Dummy(to_imgui({1, space.height()}));
  ImGui::SetNextItemWidth(-1);
  int number = scene.frame + 1;
  const QString text = (scene.clip.frames.empty() ? "Latent frame %d of " : "Frame %d of ") +
                       QString::number(frames);
  if (ImGui::SliderInt("##time", &number, 1, frames, qUtf8Printable(text),
                       ImGuiSliderFlags_NoInput))
    scene.frame = number - 1;
}

void draw_block_facts(const Scene& scene) {
  const BlockFacts& facts = scene.facts;
  const RunSummary& run = scene.summary();
  if (facts.block < 0) {
    paragraph(QString("A block is %1 tokens of the video. Point at one in either picture to see "
                      "where it lies, what it attends to and who fetches it. Click to keep it.")
                  .arg(run.layout.shape.block_size),
              faint_ink());
  } else {
    const auto attended =
        std::ranges::count_if(facts.attends, [](double share) { return share > 0; });
    paragraph(QString("Lives on rank %1, and %5.\nAttends to %2 blocks; darker means in fewer "
                      "heads.\nComputed on %3.\nIts keys go to %4.")
                  .arg(run.layout.home[facts.block])
                  .arg(attended)
                  .arg(ranks_in(facts.sites), ranks_in(facts.fetchers),
                       run.is_text(facts.block) ? "holds text" : "is white above"),
              ink());
  }
  if (scene.plan && scene.plan->plan.ranks < run.ranks()) {
    paragraph("The other ranks do the same for the negative prompt.", faint_ink());
  }
}

}  // namespace sparsp::ui
