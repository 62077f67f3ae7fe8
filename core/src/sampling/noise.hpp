#pragma once

#include <cstdint>
#include <vector>

namespace sparsp {

/// The values of torch.randn(count, generator=torch.Generator("cpu").manual_seed(seed)), for a
/// count of 16 or more, after `earlier` such calls with that generator.
[[nodiscard]] std::vector<float> normal_noise(std::uint64_t seed, std::size_t count,
                                              int earlier = 0);

}  // namespace sparsp
