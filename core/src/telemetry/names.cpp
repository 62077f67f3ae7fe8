#include <array>

#include "sparsp/telemetry.hpp"

namespace sparsp {

const char* name_of(Lane lane) {
  constexpr std::array kNames{"compute", "second compute", "outgoing", "incoming"};
  return kNames.at(static_cast<std::size_t>(lane));
}

const char* name_of(Activity activity) {
  constexpr std::array kNames{"wait",           "matmul",           "attention",  "pack",
                              "pointwise",      "choose mask",      "send tiles", "receive tiles",
                              "send mask data", "receive mask data"};
  return kNames.at(static_cast<std::size_t>(activity));
}

}  // namespace sparsp
