#include "bench/specimens.hpp"

#include <gtest/gtest.h>

#include "device/cpu_device.hpp"
#include "tests/support/backends.hpp"

namespace sparsp::testing {
namespace {

TEST(Specimens, ShowAttentionThatLosesKeys) {
  const Devices cpu = open_cpu(1);
  const Fabric fabric({cpu[0].get()}, TransportKind::staged);
  const auto pass_with = [&](const char* sparsity) {
    return specimen_attention(fabric, {128, sparsity, {DType::f32, false}});
  };
  const std::vector<float> whole = pass_with("top-k:keep=1,dense-layers=0,block=128");
  EXPECT_GT(error_of(pass_with("top-k:keep=0.2,dense-layers=0,block=128"),
                     std::vector<double>(whole.begin(), whole.end())),
            kSpecimenAttentionLimit);
}

}  // namespace
}  // namespace sparsp::testing
