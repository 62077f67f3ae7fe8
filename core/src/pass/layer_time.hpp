#pragma once

#include "pass/arrangement.hpp"
#include "plan/cost.hpp"

namespace sparsp {

/// A whole layer under a plan, with its transfers hidden as far as its schedule hides them.
struct LayerTime {
  LayerTime(const PassShape& pass, const Topology& topology, const Plan& plan,
            const WeightedMask& mask);

  DetailedCost attention;
  double compute_seconds = 0;  ///< On the slowest rank, if nothing had to travel.
  double seconds = 0;
  bool link_has_time = false;  ///< As in Pipelining.
};

}  // namespace sparsp
