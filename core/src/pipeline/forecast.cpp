#include "sparsp/forecast.hpp"

#include "pass/layer_time.hpp"
#include "plan/direct_plans.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

Forecast forecast_group(std::span<const WeightedMask> masks, const PassShape& pass,
                        const RankGroup& group, int passes, bool may_search) {
  Forecast result{.density = 0, .imbalance = 0};
  const double calls = 1.0 * passes * pass.layers;
  SitePlanner planner(pass.attention, group.topology, group.strategy, group.home);
  double sparsest = 2;
  for (const WeightedMask& one : masks) {
    const auto& [mask, weight, kept, making] = one;
    const Plan plan = may_search ? planner.plan(mask)
                                 : direct_plan(mask, pass.attention, group.topology, group.strategy,
                                               group.home, {kept});
    const LayerTime layer(pass, group.topology, plan, one);
    const PlanCost& cost = layer.attention;
    result.seconds_per_step += weight * calls * layer.seconds;
    result.density += weight * kept * mask.density();
    result.volume += weight * cost.volume;
    result.imbalance += weight * cost.imbalance;
    result.bytes_per_step += weight * calls * static_cast<double>(total_of(cost.bytes));
    result.busiest_link_bytes_per_step +=
        weight * calls * static_cast<double>(cost.busiest_link_bytes);
    result.attention_seconds_per_step += weight * calls * cost.predicted_seconds;
    if (kept * mask.density() < sparsest) {
      sparsest = kept * mask.density();
      result.plan = plan;
    }
  }
  return result;
}

}  // namespace

Forecast forecast(const Workload& workload, const Topology& topology, Strategy strategy,
                  std::optional<int> step) {
  VideoShape shape{workload.grid, workload.heads, workload.layers, workload.steps};
  require(std::ranges::min(workload.grid) > 0 && workload.layers > 0 && workload.steps > 0,
          "a workload's sizes must be positive");
  Pattern pattern = make_pattern(workload.sparsity, shape);
  if (step) {
    require(*step >= 0 && *step < shape.steps, "there is no step {}; they run from 0 to {}", *step,
            shape.steps - 1);
    pattern.rule = [rule = pattern.rule, only = *step](int, int layer) {
      return rule(only, layer);
    };
    shape.steps = 1;
  }
  const TransformerSizes sizes{workload.heads, workload.head_size, workload.layers,
                               workload.mlp_width};
  PassShape pass = pass_shape(sizes, pattern.order.block_size, sizes.on_gpu(workload.precision));
  pass.attention.text_blocks = ceil_div(workload.text_tokens, pattern.order.block_size);
  const std::vector<WeightedMask> masks = typical_masks(pattern, shape, pass.attention.text_blocks);
  check_problem(masks[0].mask, pass.attention, topology);
  const bool is_fixed = !depends_on_data(pattern, shape);

  const std::vector<RankGroup> groups =
      arrange_ranks(masks, pass, topology, strategy, workload.is_guided, is_fixed);
  const int passes = (workload.is_guided ? 2 : 1) / count_of(groups);
  Forecast result = forecast_group(masks, pass, groups[0], passes, is_fixed);
  if (groups.size() == 2) {
    Forecast other = forecast_group(masks, pass, groups[1], passes, is_fixed);
    const double bytes = result.bytes_per_step + other.bytes_per_step;
    if (other.seconds_per_step > result.seconds_per_step) result = std::move(other);
    result.bytes_per_step = bytes;
    result.guidance_split = true;
  }
  result.assumes_mask = !is_fixed;
  return result;
}

}  // namespace sparsp
