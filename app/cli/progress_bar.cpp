#include "progress_bar.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdio>

#include "console.hpp"

namespace sparsp::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr int kBarCells = 24;

struct StageWords {
  const char* doing;
  const char* unit;
};

constexpr std::array kStages{StageWords{"Reading the prompt", "layer"},
                             StageWords{"Loading the model", nullptr},
                             StageWords{"Denoising", "step"}, StageWords{"Decoding", "frame"}};

}  // namespace

ProgressBar::ProgressBar() : is_terminal_(::isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (is_terminal_ && stage_) std::fputs(kClearLine, stderr);
}

void ProgressBar::update(const Progress& progress) {
  if (is_quiet()) return;
  const bool is_new = stage_ != progress.stage;
  stage_ = progress.stage;
  // Recent units count most, because sparse steps are quicker than the dense ones before them.
  // Frames come in bursts, so there all count alike.
  const double memory = progress.stage == Stage::denoise ? 0.6 : 1;
  weight_ = is_new ? 0 : memory * weight_ + 1;
  if (!is_new) seconds_per_unit_ += (since_update_.seconds() - seconds_per_unit_) / weight_;
  since_update_ = {};
  if (!is_new && since_print_.seconds() < (is_terminal_ ? 0.05 : 5)) return;
  since_print_ = {};

  const auto [doing, unit] = kStages[static_cast<std::size_t>(progress.stage)];
  std::string detail =
      unit == nullptr ? "" : fmt::format(" {} {}/{}", unit, progress.done, progress.total);
  if (!is_new && progress.done < progress.total) {
    detail += ", " +
              format_seconds(std::ceil(seconds_per_unit_ * (progress.total - progress.done))) +
              " left";
  }
  if (!is_terminal_) {
    log_info(doing + detail);
    return;
  }
  std::string bar;
  for (int cell = 0; cell < kBarCells; ++cell)
    bar += cell < kBarCells * progress.done / progress.total ? "█" : "░";
  fmt::print(stderr, "{}{:<18} {}{}", kClearLine, doing, bar, detail);
}

}  // namespace sparsp::cli
