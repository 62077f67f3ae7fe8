#include "ui/views/scene.hpp"

#include <algorithm>
#include <utility>

namespace sparsp::ui {
namespace {

BlockFacts facts_of(int block, const LayerPlan& layer, std::pair<int, int> heads) {
  const BlockMask& mask = *layer.mask;
  const Plan& plan = layer.plan;
  const auto bit = [](int rank) { return std::uint64_t{1} << rank; };
  BlockFacts facts{block, std::vector<double>(mask.blocks())};
  for (int head = heads.first; head < heads.second; ++head) {
    facts.sites |= bit(plan.site[head][block]);
    for (int other = 0; other < mask.blocks(); ++other) {
      if (mask.keeps(head, block, other))
        facts.attends[other] += 1.0 / (heads.second - heads.first);
      // The other strategies fetch every key, whatever the mask says.
      if (!mask.keeps(head, other, block) &&
          (plan.strategy == Strategy::automatic || plan.strategy == Strategy::sparsp))
        continue;
      facts.fetchers |=
          bit(plan.site[head][std::ranges::count(plan.split_rows, other) > 0 ? block : other]);
    }
  }
  facts.fetchers &= ~bit(plan.home[block]);
  return facts;
}

}  // namespace

void Scene::open_run(std::unique_ptr<RunFollower> follower) {
  run = std::move(follower);
  follows_run = true;
  step = layer = time = what_if_ranks = 0;
  verdict.reset();
  head = kAllHeads;
  pointed_block = pinned_block = -1;
  plan.reset();
  plan_key_ = {-1};
  facts = {};
}

void Scene::follow() {
  if (!has_run() || !follows_run) return;
  const std::vector<StepSummary>& steps = summary().steps;
  step = static_cast<int>(steps.size()) - 1;
  while (step > 0 && steps[step].layers_seen == 0) --step;
  layer = std::max(steps[step].layers_seen - 1, 0);
}

void Scene::settle() {
  if (!has_run()) return;
  follow();
  const std::vector<StepSummary>& steps = summary().steps;
  const std::array key{step, layer, layer < steps[step].layers_seen ? 1 : 0};
  if (std::exchange(plan_key_, key) != key) {
    plan = run->plan_at(step, layer);
    facts = {};
  }
  const int block = pointed_block >= 0 ? pointed_block : pinned_block;
  pointed_block = -1;
  if (block < 0 || !plan) {
    facts = {};
  } else if (std::exchange(facts_head_, head) != head || block != facts.block) {
    facts = facts_of(block, *plan, head_range());
  }
}

std::pair<int, int> Scene::head_range() const {
  return head == kAllHeads ? std::pair(0, summary().layout.shape.heads) : std::pair(head, head + 1);
}

QImage Scene::picture() const {
  if (clip.frames.empty()) return preview;
  // An extended clip's own frames come last, but their number is not known here.
  return clip.frames[(clip.frames.size() - 1) * time / std::max(summary().layout.grid[0] - 1, 1)];
}

}  // namespace sparsp::ui
