#include "memory/memory_planner.hpp"

#include <fmt/format.h>

#include "support/require.hpp"
#include "support/units.hpp"

namespace sparsp {
namespace {

constexpr std::array kRounds{1, 2, 3, 4, 6, 8, 12, 16};
/// Four pieces cost next to no speed, and far less than streaming does.
constexpr int kSomePieces = 4;
constexpr int kMostPieces = 16;
constexpr int kShareSteps = 32;
/// What the driver and NVIDIA's libraries keep on the host for each card.
constexpr std::size_t kDriverBytes = std::size_t{160} << 20U;
/// A card that gains less is not worth its power, or the risk that the prediction is off.
constexpr double kLeastGainFromACard = 1.03;

double seconds_to_denoise(const FittedRun& run) { return run.time.loading + run.time.steps(); }

/// The least value above `fails` and up to `passes` that passes.
int least_that_passes(int fails, int passes, const std::function<bool(int)>& test) {
  while (passes - fails > 1) {
    const int middle = (fails + passes) / 2;
    (test(middle) ? passes : fails) = middle;
  }
  return passes;
}

}  // namespace

MemoryPlanner::MemoryPlanner(const VideoModel& model, const Runtime& runtime,
                             std::vector<int> cards, bool has_run, double share)
    : model_(model),
      runtime_(runtime),
      cards_(std::move(cards)),
      dry_run_(model, runtime.on_meta_devices()),
      limits_(runtime, has_run, share) {}

bool MemoryPlanner::choose_encoding(const ResolvedRequest& resolved, FittedRun& run) {
  run.encoding = dry_run_.encoding(resolved);
  const auto cost = [&](int card) {
    return std::pair(!limits_.fits(total(run.encoding)[0], card),
                     encoding_seconds(model_, runtime_, run.encoding, card));
  };
  run.encoding_card = std::ranges::min(cards_, {}, cost);
  run.time.encoding = cost(run.encoding_card).second;
  std::swap(run.encoding.work[0], run.encoding.work[run.encoding_card]);
  return limits_.fits(total(run.encoding));
}

// Each card streams the least that it can. What one holds does not depend on the others' shares, so
// all are searched at once.
bool MemoryPlanner::choose_streaming(const CardBytes& beside, FittedRun& run) {
  StepsWay& way = run.steps;
  const std::size_t cards = run.plan.cards.size();
  const auto bytes_with = [&](const std::vector<int>& steps) {
    way.streaming.shares.assign(cards, std::nullopt);
    for (const int card : way.cards) way.streaming.shares[card] = 1.0 * steps[card] / kShareSteps;
    run.denoising = dry_run_.denoising(way);
    return total(run.denoising) + beside;
  };
  for (const int pieces : {1, kSomePieces, kMostPieces}) {
    run.plan.pieces = way.pieces = pieces;
    std::vector<int> fails(cards);
    const CardBytes resident = bytes_with(fails);
    if (limits_.fits(resident)) return true;
    std::vector<int> passes(cards);
    for (const int card : way.cards)
      passes[card] = limits_.fits(resident[card], card) ? 0 : kShareSteps;
    if (pieces == 1 || !limits_.fits(bytes_with(passes))) continue;
    for (int width = kShareSteps; width > 1; width /= 2) {
      std::vector<int> middle(cards);
      for (const int card : way.cards) middle[card] = (fails[card] + passes[card]) / 2;
      const CardBytes bytes = bytes_with(middle);
      for (const int card : way.cards)
        (limits_.fits(bytes[card], card) ? passes : fails)[card] = middle[card];
    }
    return limits_.fits(bytes_with(passes));
  }
  return false;
}

bool MemoryPlanner::choose_steps_on(const std::vector<int>& cards, const ResolvedRequest& resolved,
                                    FittedRun& run) {
  std::optional<FittedRun> best;
  std::optional<FittedRun> smallest;  // what a refusal quotes
  const auto need_of = [](const FittedRun& one) { return std::ranges::max(total(one.denoising)); };
  // A guidance pass on each half moves least, but then a card holds more of the tokens.
  for (const bool may_split : {true, false}) {
    run.steps = {.cards = cards, .may_split_guidance = may_split};
    bool fits = choose_streaming({}, run);
    // Streamed weights share the link with attention, which may then take another route. Processes
    // must agree on that, and do not know each other's memory.
    if (fits && !runtime_.cluster && runtime_.fabric_among(cards).devices().size() > 1) {
      run.steps.streaming_seconds = streaming_seconds(model_, runtime_, run.denoising);
      if (run.steps.streaming_seconds > 0) fits = choose_streaming({}, run);
    }
    StepsWay timed = run.steps;
    timed.streaming_seconds = streaming_seconds(model_, runtime_, run.denoising);
    const std::vector<RankGroup> groups = dry_run_.groups(timed);
    if (fits) {
      double spare_share = 1;
      for (const int card : cards) {
        spare_share =
            std::min(spare_share,
                     static_cast<double>(limits_.spare_beside(total(run.denoising)[card], card)) /
                         static_cast<double>(run.denoising.weights[card]));
      }
      const double encoding = run.time.encoding;
      run.time =
          time_of_steps(model_, runtime_, resolved, run.steps, run.denoising, groups, spare_share);
      run.time.encoding = encoding;
      if (!best || seconds_to_denoise(run) < seconds_to_denoise(*best)) best = run;
    }
    if (!smallest || need_of(run) < need_of(*smallest)) smallest = run;
    if (groups.size() == 1 || runtime_.cluster || (fits && timed.streaming_seconds == 0)) break;
  }
  run = best.value_or(smallest.value_or(run));
  return best.has_value();
}

int MemoryPlanner::least_useful_card(const FittedRun& run, bool fits) const {
  if (!fits) return limits_.overfull_card(total(run.denoising)).value_or(run.steps.cards.back());
  return std::ranges::min(run.steps.cards, {}, [&](int card) {
    const RankSpeed& speed = runtime_.fabric->topology().ranks[card];
    const double streaming =
        static_cast<double>(run.denoising.streamed_bytes[card]) / speed.link_bytes_per_second;
    return std::tuple(-streaming, speed.flops, speed.link_bytes_per_second, -card);
  });
}

bool MemoryPlanner::choose_steps(const ResolvedRequest& resolved, FittedRun& run) {
  std::vector<int> cards = cards_;
  bool fits = choose_steps_on(cards, resolved, run);
  const FittedRun on_all = run;
  while (runtime_.may_leave_cards_out && cards.size() > 1) {
    const int card = least_useful_card(run, fits);
    std::erase(cards, card);
    FittedRun fewer = run;
    const bool still_fits = choose_steps_on(cards, resolved, fewer);
    const bool is_better_without =
        still_fits && seconds_to_denoise(fewer) < kLeastGainFromACard * seconds_to_denoise(run);
    if (fits && !is_better_without) break;
    const CardMemory& left_out = run.plan.cards[card];
    fewer.plan.notes.push_back(fmt::format(
        "{} is left out of the steps: {}", left_out.name,
        fits ? fmt::format("loading and denoising would take {} with it, and {} without",
                           format_seconds(seconds_to_denoise(run)),
                           format_seconds(seconds_to_denoise(fewer)))
             : fmt::format("they need {} there, and it has {}",
                           format_bytes(limits_.room_for(total(run.denoising)[card], card)),
                           format_bytes(left_out.limit_bytes))));
    run = fewer;
    fits = still_fits;
  }
  if (!fits) run = on_all;
  return fits;
}

// The bands are equal, so a slow card or a small one may only hold up the others.
bool MemoryPlanner::choose_decoding(const Axes& grid, FittedRun& run) {
  std::optional<FittedRun> best;
  double seconds_on_fewest = 0;
  for (std::vector<int> cards = cards_; !cards.empty();) {
    std::ranges::stable_sort(cards, std::greater(), [&](int card) {
      return runtime_.devices.wholes()[card]->info().flops;
    });
    run.decoding_cards = cards;
    const bool fits = std::ranges::any_of(kRounds, [&](int rounds) {
      run.plan.decoding_rounds = std::min(rounds, grid[1]);
      run.decoding = dry_run_.decoding(grid, run.plan.decoding_rounds, cards);
      return limits_.fits(total(run.decoding));
    });
    run.time.decoding = decoding_seconds(runtime_, run.decoding);
    const auto cost = [](const FittedRun& one) {
      return std::pair(one.decoding.is_blended, one.time.decoding);
    };
    if (fits && (!best || cost(run) < cost(*best))) best = run;
    if (fits) seconds_on_fewest = run.time.decoding;
    const bool is_roomy = fits && run.plan.decoding_rounds == 1;
    const auto limit_of = [&](int card) { return run.plan.cards[card].limit_bytes; };
    std::erase(cards, is_roomy ? int{cards.back()} : std::ranges::min(cards, {}, limit_of));
  }
  if (!best) return false;
  run = *best;
  run.plan.decoding_gain = seconds_on_fewest / run.time.decoding;
  return true;
}

// Previews take the room that the steps leave, or else make a little more of the weights stream.
StageNeed MemoryPlanner::choose_previews(const Axes& grid, FittedRun& run) {
  StageNeed previews;
  for (const int rounds : {1, 2, 4}) {
    run.preview_rounds = std::min(rounds, grid[1]);
    previews =
        dry_run_.decoding({1, grid[1], grid[2]}, run.preview_rounds, {run.decoding_cards[0]});
    if (limits_.fits(total(run.denoising) + total(previews))) return previews;
  }
  if (FittedRun tighter = run; choose_streaming(total(previews), tighter)) {
    run = tighter;
    return previews;
  }
  run.preview_rounds = 0;
  run.plan.notes.emplace_back("there is no room for previews");
  return {};
}

FittedRun MemoryPlanner::fit(const ResolvedRequest& resolved, bool decodes, bool previews) {
  decodes_ = decodes;
  FittedRun run{limits_.empty_plan()};
  const bool can_encode = choose_encoding(resolved, run);
  if (!choose_steps(resolved, run))
    refuse(resolved.size, "denoise", run.denoising, what_would_fit(resolved));
  if (!can_encode) {
    refuse(resolved.size,
           resolved.conditions.is_empty() ? "read the prompt" : "read the prompt and the image",
           run.encoding, what_would_fit(resolved));
  }
  run.decoding_cards = {run.steps.cards[0]};
  if (decodes_ && !choose_decoding(resolved.shape.grid, run))
    refuse(resolved.size, "decode", run.decoding, what_would_fit(resolved));
  const StageNeed previewing = previews ? choose_previews(resolved.shape.grid, run) : StageNeed();
  complete(resolved.size, previewing, run);
  return run;
}

FittedRun MemoryPlanner::fit_decoding(const VideoSize& size) {
  FittedRun run{limits_.empty_plan()};
  if (!choose_decoding(size.grid, run))
    refuse(size, "decode", run.decoding, "the CPU can decode too, with --device cpu");
  complete(size, {}, run);
  run.plan.keeps_weights = false;
  return run;
}

void MemoryPlanner::complete(const VideoSize& size, const StageNeed& previews,
                             FittedRun& run) const {
  MemoryPlan& plan = run.plan;
  const CardBytes none(plan.cards.size());
  const CardBytes resident = none + run.denoising.weights;
  const CardBytes kept = resident + (decodes_ ? run.decoding : previews).weights;
  std::array stages{kept + run.encoding.work, kept + run.denoising.work + previews.work,
                    decodes_ ? kept + run.decoding.work : none};
  plan.keeps_weights =
      std::ranges::all_of(stages, [&](const CardBytes& bytes) { return limits_.fits(bytes); });
  run.can_decode_meanwhile = plan.keeps_weights && decodes_ && run.preview_rounds == 0 &&
                             limits_.fits(stages[1] + run.decoding.work);
  if (!plan.keeps_weights)
    stages = {none + run.encoding.work, none + total(run.denoising) + total(previews),
              none + total(run.decoding)};
  // On the processor, loading would only take its cores from the steps.
  if (model_.experts.size() > 1 && runtime_.devices.whole->info().card >= 0) {
    for (const int card : runtime_.all_cards())
      run.prefetched_bytes.push_back(std::min(limits_.spare_beside(stages[1][card], card),
                                              resident[card] + resident[card] / 8));
  }
  for (const int index : runtime_.all_cards()) {
    CardMemory& card = plan.cards[index];
    // A first run encodes before it loads anything.
    card.encode_bytes =
        card.library_bytes + (none + run.encoding.work)[index] +
        (plan.keeps_weights ? runtime_.devices.wholes()[index]->memory_use().now.load() : 0);
    card.denoise_bytes = card.library_bytes + (stages[1] + run.prefetched_bytes)[index];
    card.decode_bytes = card.library_bytes + stages[2][index];
    card.streamed_bytes = (none + run.denoising.streamed_bytes)[index];
    card.takes_steps = std::ranges::count(run.steps.cards, index) > 0;
    card.decodes = (none + run.decoding.work)[index] > 0;
    if (card.takes_steps && card.streamed_bytes >= plan.streamed_bytes) {
      plan.resident_bytes = resident[index];
      plan.streamed_bytes = card.streamed_bytes;
    }
  }
  plan_host(size, previews, run);
}

void MemoryPlanner::plan_host(const VideoSize& size, const StageNeed& previews,
                              FittedRun& run) const {
  MemoryPlan& plan = run.plan;
  // The latents, the solver's history, two velocities, an image's channels, and a copy to save.
  constexpr std::size_t kCopiesOfLatents = 10;
  const std::size_t waiting_video =
      plan.decoding_rounds > 1 ? std::size_t{3} * size.width * size.height * size.frames : 0;
  plan.pinned_bytes =
      std::max({run.encoding.pinned_bytes, run.denoising.pinned_bytes + previews.pinned_bytes,
                run.decoding.pinned_bytes});
  plan.host_bytes = kProgramBytes + plan.pinned_bytes + waiting_video +
                    kCopiesOfLatents * sizeof(float) * volume_of(size.grid) *
                        model_.architecture.latents.token_values() +
                    (runtime_.devices.whole->is_cpu() ? plan.cards[0].peak_bytes()
                                                      : kDriverBytes * plan.cards.size());
  require(plan.host_bytes <= plan.host_limit_bytes,
          "{} at {}x{}x{} needs {} of the computer's memory, of which {} is free; close other "
          "programs, or ask for a smaller or shorter video",
          model_.info.name, size.width, size.height, size.frames, format_bytes(plan.host_bytes),
          format_bytes(plan.host_limit_bytes));

  const std::size_t spare_bytes = plan.host_limit_bytes - plan.host_bytes;
  const std::size_t converted = run.denoising.converted_bytes;
  // The files are read through the same memory, and other programs may want some.
  run.steps.streaming.is_from_disk = converted > spare_bytes / 4 * 3;
  if (2 * converted > spare_bytes / 4 * 3) run.prefetched_bytes.clear();
  if (!run.steps.streaming.is_from_disk)
    plan.host_bytes += (run.prefetched_bytes.empty() ? 1 : 2) * converted;
  if (run.steps.streaming.is_from_disk)
    plan.notes.push_back(
        fmt::format("the computer's memory is short, so {} of converted weights lie in {} during "
                    "the run; an int8 ConvRot file without a LoRA needs none",
                    format_bytes(converted), HostWeights::folder().string()));
  if (run.denoising.read_bytes + (run.steps.streaming.is_from_disk ? converted : 0) > spare_bytes)
    plan.notes.emplace_back(
        "the streamed weights do not fit the computer's free memory either, so every pass reads "
        "them from the disk");
  if (run.decoding.is_blended)
    plan.notes.push_back(
        fmt::format("the picture is decoded in {} blended strips, which changes it a little",
                    plan.decoding_rounds));
}

bool MemoryPlanner::could_fit(const Request& request) {
  try {
    const ResolvedRequest resolved(model_, request);
    const Axes& grid = resolved.shape.grid;
    FittedRun run{limits_.empty_plan()};
    const auto fits_on = [&](const std::vector<int>& cards) {
      StepsWay way{
          .cards = cards, .pieces = kMostPieces, .may_split_guidance = runtime_.cluster != nullptr};
      const auto fits_with = [&](double share) {
        way.streaming.shares.assign(run.plan.cards.size(), std::nullopt);
        for (const int card : cards) way.streaming.shares[card] = share;
        return limits_.fits(total(dry_run_.denoising(way)));
      };
      return (fits_with(1) || fits_with(0)) &&
             (!decodes_ || limits_.fits(total(
                               dry_run_.decoding(grid, std::min(kRounds.back(), grid[1]), cards))));
    };
    const int largest =
        std::ranges::max(cards_, {}, [&](int card) { return run.plan.cards[card].limit_bytes; });
    return choose_encoding(resolved, run) &&
           (fits_on(cards_) || (runtime_.may_leave_cards_out && fits_on({largest})));
  } catch (const InvalidArgument&) {
    return false;  // a mask from a file serves one size alone
  }
}

std::string MemoryPlanner::what_would_fit(const ResolvedRequest& resolved) {
  constexpr int kScales = 16;
  const Architecture& model = model_.architecture;
  const auto shortened = [&](int steps) {
    Request request = resolved.completed.request;
    request.frames = resolved.size.frames - steps * model.frame_multiple;
    return request;
  };
  const auto shrunk = [&](int steps) {
    Request request = resolved.completed.request;
    const auto side = [&](int axis) {
      return std::max(1, resolved.shape.grid[axis] * (kScales - steps) / kScales) *
             model.token_stride()[axis];
    };
    request.height = side(1);
    request.width = side(2);
    return request;
  };
  std::vector<std::string> ways;
  const auto offer = [&](const std::function<Request(int)>& reduced, int most_steps) {
    const auto passes = [&](int steps) { return could_fit(reduced(steps)); };
    if (most_steps == 0 || !passes(most_steps)) return;
    const Request request = reduced(least_that_passes(0, most_steps, passes));
    ways.push_back(fmt::format("{}x{}x{}", request.width.value_or(0), request.height.value_or(0),
                               request.frames.value_or(0)));
  };
  offer(shortened, (resolved.size.frames - model.least_frames) / model.frame_multiple);
  offer(shrunk, kScales - 1);
  return ways.empty() ? "neither a shorter nor a smaller video alone would fit"
                      : fmt::format("{} would fit", fmt::join(ways, " or "));
}

void MemoryPlanner::refuse(const VideoSize& size, const char* stage, const StageNeed& need,
                           const std::string& advice) const {
  const int index = limits_.overfull_card(total(need)).value_or(0);
  const CardMemory& card = limits_.empty_plan().cards[index];
  reject("{} at {}x{}x{} needs {} on {} to {}, where {} {}; {}", model_.info.name, size.width,
         size.height, size.frames, format_bytes(limits_.room_for(total(need)[index], index)),
         card.name, stage, format_bytes(card.limit_bytes),
         card.limit_bytes == runtime_.max_memory_bytes ? "is allowed" : "is free", advice);
}

}  // namespace sparsp
