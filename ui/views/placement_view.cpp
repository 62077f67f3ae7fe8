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

void PlacementView::paint(const Scene& scene, int half) {
  const RunSummary& run = scene.summary();
  const auto [times, rows, columns] = run.layout.grid;
  QImage& overlay = overlays_.at(half).image = QImage(columns, rows, QImage::Format_RGBA8888);
  for (int cell = 0; cell < rows * columns; ++cell) {
    const int block = run.block_of_token[scene.time * rows * columns + cell];
    QRgb colour =
        with_alpha(rank_colour(run.layout.home[block] + half * run.ranks_of_first_pass()), 0.65);
    if (block == scene.facts.block) {
      colour = qRgba(255, 255, 255, 220);
    } else if (scene.facts.block >= 0) {
      const double share = scene.facts.attends[block];
      colour = with_alpha(mix(qRgb(0, 0, 0), colour, share), 0.85 - 0.3 * share);
    }
    overlay.setPixelColor(cell % columns, cell / columns, QColor::fromRgba(colour));
  }
}

void PlacementView::draw_half(Scene& scene, int half, const QRectF& space) {
  const RunSummary& run = scene.summary();
  const auto [times, rows, columns] = run.layout.grid;
  const QRectF area = fit(QSizeF(columns, rows), space);
  if (run.splits_guidance())
    label({area.center().x(), area.bottom() + 0.7 * em()}, half == 0 ? "Prompt" : "Negative prompt",
          faint_ink(), {0.5, 0.5});
  paint(scene, half);
  fill(area, qRgb(32, 32, 32));
  draw_picture(frame_, area);
  draw_picture(overlays_.at(half), area);
  if (!is_pointed_at(area)) return;
  const QPointF cell = (pointer_place() - area.topLeft()) * columns / area.width();
  const int token = (scene.time * rows + std::min(static_cast<int>(cell.y()), rows - 1)) * columns +
                    std::min(static_cast<int>(cell.x()), columns - 1);
  const int block = scene.pointed_block = run.block_of_token[token];
  tooltip(QString("Block %1, on rank %2")
              .arg(block + 1)
              .arg(run.layout.home[block] + half * run.ranks_of_first_pass()));
  if (ImGui::IsMouseClicked(0)) scene.pinned_block = scene.pinned_block == block ? -1 : block;
}

void PlacementView::draw(Scene& scene) {
  const RunSummary& run = scene.summary();
  if (std::exchange(shown_block_, scene.facts.block) != scene.facts.block && shown_block_ >= 0 &&
      !run.is_text(shown_block_)) {
    const auto [first, last] = times_of(shown_block_, run.layout);
    if (scene.time < first || scene.time > last) scene.time = (first + last) / 2;
  }
  // The second half's homes are not recorded, but equal halves have the same.
  const int halves = 2 * run.ranks_of_first_pass() == run.ranks() ? 2 : 1;
  std::vector<std::pair<QRgb, QString>> entries;
  entries.reserve(run.ranks());
  for (int rank = 0; rank < halves * run.ranks_of_first_pass(); ++rank)
    entries.emplace_back(rank_colour(rank),
                         (rank == 0 || run.ranks() <= 4 ? "Rank " : "") + QString::number(rank));
  legend(entries);
  // In grey, so that the ranks' colours are those of the legend.
  if (const QImage picture = scene.picture();
      std::exchange(shown_picture_, picture.cacheKey()) != picture.cacheKey()) {
    frame_.image =
        picture.convertToFormat(QImage::Format_Grayscale8).convertToFormat(QImage::Format_RGBX8888);
  }
  const QRectF space = free_area().adjusted(0, 0, 0, run.splits_guidance() ? -1.3 * em() : 0);
  const double width = (space.width() + 0.5 * em()) / halves;
  for (int half = 0; half < halves; ++half)
    draw_half(scene, half,
              {space.left() + half * width, space.top(), width - 0.5 * em(), space.height()});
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
                       run.is_text(facts.block) ? "holds text" : "is white in the picture"),
              ink());
  }
}

}  // namespace sparsp::ui
