#include "device/card_support.hpp"

#include <fmt/core.h>

#include <tuple>

namespace sparsp {

std::string format_version(int version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::string obstacle_to(const Card& card, const kernels::LibraryVersions& versions) {
  constexpr int kOldestCapability = 80;
  if (card.capability < kOldestCapability)
    return card.name + " is too old: SparSP needs an RTX 30, an A100 or a later card";
  if (card.capability < kBlackwell) return {};
  for (const auto& [name, found, least] :
       {std::tuple("cuBLAS", versions.cublas, 120800), {"cuDNN", versions.cudnn, 90700}}) {
    if (found < least)
      return fmt::format("{} needs {} {} or later, not {}", card.name, name, format_version(least),
                         format_version(found));
  }
  return {};
}

}  // namespace sparsp
