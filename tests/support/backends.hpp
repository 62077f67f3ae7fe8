#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "device/open_devices.hpp"
#include "kernels/bfloat16.hpp"
#include "kernels/cpu/cpu_kernels.hpp"
#include "sparsp/cards.hpp"

namespace sparsp::testing {

struct Backend {
  const char* device;
  DType type;
};

inline std::ostream& operator<<(std::ostream& stream, const Backend& backend) {
  return stream << backend.device << (backend.type == DType::f32 ? "_fp32" : "_bf16");
}

/// Runs a test on each device in each type, and skips those that this machine lacks.
class OnEveryBackend : public ::testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    const bool wants_gpu = std::string(GetParam().device) == "cuda";
    if (wants_gpu && find_cards().usable.empty()) GTEST_SKIP() << find_cards().obstacle;
    if (!wants_gpu && type() == DType::bf16 && !kernels::cpu::supports_bf16()) {
      GTEST_SKIP() << "this processor has no bf16";
    }
    device_ = open(1).whole;
    device_->make_current();
  }

  [[nodiscard]] static OpenDevices open(int ranks) {
    return open_devices(std::string(GetParam().device) == "cuda" ? "cuda:0" : "cpu", ranks);
  }
  [[nodiscard]] static DType type() { return GetParam().type; }
  /// For a relative L2 error: a few roundings of the type.
  [[nodiscard]] static double tolerance() { return type() == DType::f32 ? 1e-5 : 6e-3; }
  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] kernels::Kernels& ops() const { return device_->kernels(); }

  /// Normal values that bf16 holds exactly, so that a reference sees what the kernel sees.
  std::vector<float> random(std::int64_t count, float deviation = 1) {
    std::normal_distribution<float> normal(0, deviation);
    std::vector<float> values(count);
    for (float& value : values) value = float(kernels::Bfloat16(normal(engine_)));
    return values;
  }
  int pick(int least, int most) { return std::uniform_int_distribution(least, most)(engine_); }
  void reseed(unsigned seed) { engine_.seed(seed); }

 private:
  std::unique_ptr<Device> device_;
  std::mt19937 engine_{1};
};

#define SPARSP_ON_EVERY_BACKEND(Suite)                                              \
  INSTANTIATE_TEST_SUITE_P(                                                         \
      On, Suite,                                                                    \
      ::testing::Values(Backend{"cpu", DType::f32}, Backend{"cpu", DType::bf16},    \
                        Backend{"cuda", DType::f32}, Backend{"cuda", DType::bf16}), \
      ::testing::PrintToStringParamName())

/// Relative L2 error. A NaN or a wrong size gives NaN, which passes no comparison.
inline double error_of(const std::vector<float>& actual, const std::vector<double>& expected) {
  if (actual.size() != expected.size()) return std::nan("");
  double error = 0;
  double size = 1e-300;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  return std::sqrt(error / size);
}

}  // namespace sparsp::testing
