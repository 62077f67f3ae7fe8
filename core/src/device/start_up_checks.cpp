#include "device/start_up_checks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "device/card_support.hpp"

namespace sparsp {

void require_convolutions(Device& device, DType type) {
  constexpr std::int64_t kSide = 4;
  constexpr std::int64_t kChannels = 8;
  constexpr std::int64_t kTaps = 27;
  if (device.is_cpu()) return;
  device.make_current();
  const auto ones = [&](std::int64_t rows, std::int64_t columns) {
    return device.upload(std::vector(rows * columns, 1.0F), columns, type);
  };
  const Tensor input = ones(3 * kSide * kSide, kChannels);
  const Tensor weight = ones(kChannels, kTaps * kChannels);
  const Tensor bias = ones(1, kChannels);
  const Tensor output = ones(kSide * kSide, kChannels);
  device.kernels().launch(kernels::Convolution{.input = input,
                                               .weight = weight,
                                               .bias = bias,
                                               .output = output,
                                               .height = kSide,
                                               .width = kSide,
                                               .kernel = {3, 3, 3}});
  // A pixel away from the edges has all taps.
  if (std::ranges::max(device.download(output)) != kTaps * kChannels + 1) {
    throw std::runtime_error(
        fmt::format("cuDNN {} gives a wrong convolution on {}; update it and the driver",
                    format_version(library_versions().cudnn), device.info().name));
  }
}

}  // namespace sparsp
