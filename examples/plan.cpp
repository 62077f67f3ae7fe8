// Compares the strategies on a banded mask for four RTX 4090s. It needs no GPU.

#include <cstdlib>
#include <iostream>
#include <sparsp/names.hpp>
#include <sparsp/plan.hpp>

int main() try {
  sparsp::BlockMask mask(1, 128);
  for (int query = 0; query < mask.blocks(); ++query) {
    for (int key = 0; key < mask.blocks(); ++key) {
      if (std::abs(query - key) <= 8) mask.keep(0, query, key);
    }
  }
  const sparsp::AttentionShape shape{.heads = 12};
  const sparsp::Topology topology{.ranks = std::vector<sparsp::RankSpeed>(4)};

  for (const auto& [name, strategy] : sparsp::names_like(sparsp::Strategy())) {
    const sparsp::Plan plan = make_plan(mask, shape, topology, strategy);
    const sparsp::PlanCost cost = evaluate_plan(plan, mask, shape, topology);
    std::cout << name << ": " << sparsp::total_of(cost.bytes) << " bytes, "
              << 1e3 * cost.predicted_seconds << " ms predicted\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
