#include "sampling/step_cache.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sparsp {
namespace {

double mean_distance(std::span<const float> left, std::span<const float> right) {
  const auto distance = [](double a, double b) { return std::abs(a - b); };
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0, std::plus(), distance) /
         static_cast<double>(left.size());
}

double mean_magnitude(std::span<const float> values) {
  const auto add = [](double sum, float value) { return sum + std::abs(value); };
  return std::accumulate(values.begin(), values.end(), 0.0, add) /
         static_cast<double>(values.size());
}

}  // namespace

StepCache::StepCache(double threshold, std::size_t size)
    : threshold_(threshold), size_(size), state_(threshold > 0 ? kParts * size + 2 : 0) {}

bool StepCache::may_skip(int step, int steps) {
  constexpr double kEarlyShareOfSteps = 0.2;
  return step >= std::max(2.0, kEarlyShareOfSteps * steps) && step < steps - 1;
}

bool StepCache::is_fresh() const { return is_on() && state_.back() < threshold_; }

std::vector<float> StepCache::reuse(std::span<const float> sample) const {
  std::vector<float> output(size_);
  std::ranges::transform(sample, state().subspan(kResidual * size_), output.begin(), std::plus());
  return output;
}

void StepCache::store(std::span<const float> sample, std::span<const float> prompted,
                      std::span<const float> guided) {
  if (!is_on()) return;
  // Where nothing moves, the rate is as large as can be stored, and no step is skipped.
  constexpr double kLargestRate = 1e20;
  const double rate = mean_distance(prompted, part(kPrompted)) /
                      (mean_distance(sample, part(kSample)) * mean_magnitude(prompted));
  state_[kParts * size_] = static_cast<float>(std::fmin(rate, kLargestRate));
  state_.back() = 0;
  std::ranges::copy(sample, part(kSample).begin());
  std::ranges::copy(prompted, part(kPrompted).begin());
  std::ranges::transform(guided, sample, part(kResidual).begin(), std::minus());
}

void StepCache::add_change(std::span<const float> before, std::span<const float> after) {
  if (is_on())
    state_.back() += state_[kParts * size_] * static_cast<float>(mean_distance(before, after));
}

}  // namespace sparsp
