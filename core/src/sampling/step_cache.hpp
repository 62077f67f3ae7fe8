#pragma once

#include <span>
#include <vector>

namespace sparsp {

/// EasyCache's rule. From one step to the next, the model's output less its input barely changes,
/// so a step may reuse it while the output's estimated change stays below a threshold.
class StepCache {
 public:
  /// For samples of `size` values. With a threshold of 0 it keeps nothing, and skips nothing.
  StepCache(double threshold, std::size_t size);

  /// Those that set the layout are always computed, and so is the last.
  [[nodiscard]] static bool may_skip(int step, int steps);

  [[nodiscard]] bool is_on() const { return !state_.empty(); }
  /// Only tells once one model has computed two steps.
  [[nodiscard]] bool is_fresh() const;
  /// The output for a step that is skipped.
  [[nodiscard]] std::vector<float> reuse(std::span<const float> sample) const;
  /// Takes a computed step, with its output for the prompt alone and after guidance.
  void store(std::span<const float> sample, std::span<const float> prompted,
             std::span<const float> guided);
  /// Follows every step.
  void add_change(std::span<const float> before, std::span<const float> after);

  /// Three samples' worth of values, and two more.
  [[nodiscard]] std::span<float> state() { return state_; }
  [[nodiscard]] std::span<const float> state() const { return state_; }

 private:
  enum Part : unsigned char { kSample, kPrompted, kResidual, kParts };

  [[nodiscard]] std::span<float> part(Part index) { return state().subspan(index * size_, size_); }

  double threshold_;
  std::size_t size_;
  /// The parts of the last computed step, the output's relative change for a unit change of the
  /// sample, and that change summed since.
  std::vector<float> state_;
};

}  // namespace sparsp
