#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/cuda/runtime.hpp"
#include "kernels/host_types.hpp"

// Chooses among a kernel's variants by checking and timing them on made-up operands.

namespace sparsp::kernels::cuda {

/// What Trial::filled() stands for: an integer times a scale.
constexpr float kFilledValue = 0x3C * std::bit_cast<float>(0x3C3C3C3C);

class Trial {
 public:
  explicit Trial(cudaStream_t stream) : stream_(stream) {}

  /// Its bytes are a sound operand both as integers and as scales.
  template <typename Value = void>
  [[nodiscard]] Value* filled(std::int64_t bytes) {
    void* memory = memory_.emplace_back(allocate_workspace(bytes)).get();
    check(cudaMemsetAsync(memory, 0x3C, bytes, stream_), kDoing);
    return static_cast<Value*>(memory);
  }

  template <typename Value>
  [[nodiscard]] const Value* table(const std::vector<Value>& values) {
    const std::size_t bytes = std::span(values).size_bytes();
    void* memory = memory_.emplace_back(allocate_workspace(bytes)).get();
    check(cudaMemcpyAsync(memory, values.data(), bytes, cudaMemcpyHostToDevice, stream_), kDoing);
    return static_cast<const Value*>(memory);
  }

  /// Whether the variant starts, and gives `expected` in the last row of its bf16 output.
  [[nodiscard]] bool passes(const std::function<void()>& run, const Matrix& output,
                            float expected) const {
    const Matrix last = output.row_range(output.rows - 1, 1);
    check(cudaMemsetAsync(last.data, 0, last.bytes(), stream_), kDoing);
    try {
      run();
    } catch (const std::runtime_error&) {
      return false;
    }
    std::vector<Bfloat16> values(last.columns);
    check(cudaMemcpyAsync(values.data(), last.data, last.bytes(), cudaMemcpyDeviceToHost, stream_),
          kDoing);
    return std::ranges::all_of(
        values, [&](Bfloat16 value) { return std::abs(float(value) / expected - 1) < 0.02F; });
  }

  /// Variants take turns, so that a clock that is still rising favours none. Variant 0 wins unless
  /// another takes less than `clear_gain` of its time.
  [[nodiscard]] int fastest(const std::vector<int>& variants, float clear_gain,
                            const std::function<void(int)>& run) const {
    constexpr int kRounds = 6;
    const auto start = make_event();
    const auto end = make_event();
    std::vector<float> best(variants.back() + 1, std::numeric_limits<float>::max());
    for (int turn = 0; turn < kRounds * std::ssize(variants); ++turn) {
      const int variant = variants[turn % variants.size()];
      run(variant);  // keeps the card busy while the timed one is queued
      check(cudaEventRecord(start.get(), stream_), kDoing);
      run(variant);
      check(cudaEventRecord(end.get(), stream_), kDoing);
      check(cudaEventSynchronize(end.get()), kDoing);
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), kDoing);
      best[variant] = std::min(best[variant], milliseconds);
    }
    if (variants[0] == 0) best[0] *= clear_gain;
    return static_cast<int>(std::ranges::min_element(best) - best.begin());
  }

 private:
  static constexpr const char* kDoing = "timing kernels";

  static Owned<cudaEvent_t, cudaEventDestroy> make_event() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event), kDoing);
    return Owned<cudaEvent_t, cudaEventDestroy>(event);
  }

  cudaStream_t stream_;
  std::vector<Workspace> memory_;
};

class Choices {
 public:
  /// The lock also keeps the ranks of one card from timing at once.
  int once_a_card(int kind, const std::function<int()>& time) {
    const std::pair key{current_card(), kind};
    const std::scoped_lock lock(mutex_);
    if (!chosen_.contains(key)) chosen_.emplace(key, time());
    return chosen_.at(key);
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<int, int>, int> chosen_;
};

}  // namespace sparsp::kernels::cuda
