#pragma once

#include "kernels/library_versions.hpp"
#include "sparsp/cards.hpp"

namespace sparsp {

constexpr int kBlackwell = 100;

[[nodiscard]] kernels::LibraryVersions library_versions();
/// As in "12.8.1".
[[nodiscard]] std::string format_version(int version);
/// Why the card cannot be used with these libraries. Empty if it can.
[[nodiscard]] std::string obstacle_to(const Card& card, const kernels::LibraryVersions& versions);

}  // namespace sparsp
