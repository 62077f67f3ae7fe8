#include "progress_bar.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <cstdio>

#include "console.hpp"
#include "platform/environment.hpp"

namespace sparsp::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr int kBarCells = 24;
constexpr std::uint64_t kNotableBytes = 1U << 20U;

struct StageWords {
  const char* doing;
  const char* unit;
};

constexpr std::array kStages{StageWords{"Reading the prompt", "layer"},
                             StageWords{"Loading the model", nullptr},
                             StageWords{"Denoising", "step"}, StageWords{"Decoding", "frame"}};

}  // namespace

ProgressBar::ProgressBar() : is_terminal_(is_error_output_a_terminal()) {}

ProgressBar::~ProgressBar() { clear(); }

void ProgressBar::clear() const {
  if (has_drawn_) std::fputs(kClearLine, stderr);
}

void ProgressBar::update(const Progress& progress, const std::string& label) {
  if (is_quiet()) return;
  const bool is_new = stage_ != progress.stage || label != label_;
  label_ = label;
  stage_ = progress.stage;
  // Recent units count most, because sparse steps are quicker than the dense ones before them.
  // Frames come in bursts, so there all count alike.
  const double memory = progress.stage == Stage::denoise ? 0.6 : 1;
  weight_ = is_new ? 0 : memory * weight_ + 1;
  if (!is_new) seconds_per_unit_ += (since_update_.seconds() - seconds_per_unit_) / weight_;
  since_update_ = {};
  if (!is_due(is_new && label.empty())) return;

  const auto [doing, unit] = kStages[static_cast<std::size_t>(progress.stage)];
  std::string detail =
      unit == nullptr ? "" : fmt::format(" {} {}/{}", unit, progress.done, progress.total);
  if (!is_new && progress.done < progress.total) {
    detail += ", " +
              format_seconds(std::ceil(seconds_per_unit_ * (progress.total - progress.done))) +
              " left";
  }
  draw(label + doing, 1.0 * progress.done / progress.total, detail);
}

void ProgressBar::update(const PullProgress& progress) {
  const bool is_new = !first_pulled_ || first_pulled_->total_bytes != progress.total_bytes;
  if (is_new) {
    first_pulled_ = progress;
    since_update_ = {};
  }
  if (is_quiet() || !is_due(is_new && progress.total_bytes > kNotableBytes)) return;
  const auto done = static_cast<double>(progress.done_bytes);
  const auto total = static_cast<double>(progress.total_bytes);
  std::string detail = fmt::format(" {} of {}", format_bytes(done), format_bytes(total));
  if (const double gained = done - static_cast<double>(first_pulled_.value_or(progress).done_bytes);
      gained > 0)
    detail += ", " + format_seconds(std::ceil(since_update_.seconds() * (total - done) / gained)) +
              " left";
  draw("Downloading", done / total, detail);
}

bool ProgressBar::is_due(bool is_new) {
  if (!is_new && since_print_.seconds() < (is_terminal_ ? 0.05 : 5)) return false;
  since_print_ = {};
  return true;
}

void ProgressBar::draw(const std::string& doing, double share, const std::string& detail) {
  if (!is_terminal_) {
    log_info(doing + detail);
    return;
  }
  has_drawn_ = true;
  std::string bar;
  for (int cell = 0; cell < kBarCells; ++cell) bar += cell + 1 <= kBarCells * share ? "█" : "░";
  // fmt::print would throw once the terminal has gone.
  std::fputs(fmt::format("{}{:<18} {}{}", kClearLine, doing, bar, detail).c_str(), stderr);
}

}  // namespace sparsp::cli
