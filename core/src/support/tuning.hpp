#pragma once
#include <cstddef>
namespace sparsp {
struct Tuning {
  int batch = 1;
  std::size_t chunk = 4 << 20;
  int turn_lag = 2;
  double stage_bytes = 350e3;
  double early = 0.2;
  int lanes = 2;
  int split_values = 1;
};
inline Tuning tuning;
}  // namespace sparsp
