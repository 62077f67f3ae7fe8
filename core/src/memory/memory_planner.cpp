#include "memory/memory_planner.hpp"

#include <fmt/format.h>

#include "platform/host_memory.hpp"
#include "support/require.hpp"
#include "support/units.hpp"

namespace sparsp {
namespace {

using Bytes = std::vector<std::size_t>;

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;
constexpr std::array kRounds{1, 2, 3, 4, 6, 8, 12, 16};
/// Four pieces cost next to no speed, and far less than streaming does.
constexpr int kSomePieces = 4;
constexpr int kMostPieces = 16;
constexpr int kShareSteps = 32;
/// The program itself, with its plans and masks.
constexpr std::size_t kProgramBytes = 256 * kMebibyte;
/// What the driver and NVIDIA's libraries keep on the host for each card.
constexpr std::size_t kDriverBytes = 160 * kMebibyte;

Bytes operator+(Bytes left, const Bytes& right) {
  left.resize(std::max(left.size(), right.size()));
  for (std::size_t card = 0; card < right.size(); ++card) left[card] += right[card];
  return left;
}

Bytes total(const StageNeed& need) { return need.weights + need.work; }

/// The code of cuBLAS and cuDNN, NCCL's buffers, and a workspace for each rank's two compute lanes.
std::size_t workspace_bytes(const Runtime& runtime, int card) {
  std::size_t bytes = (runtime.fabric->routes() == "nccl" ? 432 : 48) * kMebibyte;
  for (const auto& rank : runtime.devices.ranks)
    bytes += runtime.devices.card_of(*rank) == card ? 64 * kMebibyte : 0;
  return bytes;
}

/// With a margin on a card, where the libraries' share is an estimate and the allocator loses a
/// little.
std::size_t room_for(std::size_t bytes, const CardMemory& card) {
  return card.library_bytes > 0 ? (bytes + card.library_bytes) / 50 * 51 : bytes;
}

/// The least value above `fails` and up to `passes` that passes.
int least_that_passes(int fails, int passes, const std::function<bool(int)>& test) {
  while (passes - fails > 1) {
    const int middle = (fails + passes) / 2;
    (test(middle) ? passes : fails) = middle;
  }
  return passes;
}

}  // namespace

MemoryPlanner::MemoryPlanner(const VideoModel& model, const Runtime& runtime, bool has_run)
    : model_(model), runtime_(runtime), dry_run_(model, runtime.on_meta_devices()) {
  limits_.host_limit_bytes = free_host_bytes();
  for (Device* device : runtime.devices.wholes()) {
    CardMemory& card = limits_.cards.emplace_back(
        CardMemory{"cpu", device->free_bytes() + device->memory_use().now});
    if (device->info().card < 0) {
      limits_.host_limit_bytes = card.limit_bytes;
      card.limit_bytes -= std::min(card.limit_bytes / 2, 4 * kProgramBytes);
    } else {
      const std::size_t workspaces =
          device->is_cpu() ? 0 : workspace_bytes(runtime, runtime.devices.card_of(*device));
      card.name = fmt::format("cuda:{}", device->info().card);
      card.library_bytes = device->info().context_bytes + workspaces;
      card.limit_bytes += device->info().context_bytes + (has_run ? workspaces : 0);
    }
    card.limit_bytes = std::min(card.limit_bytes, runtime.max_memory_bytes.value_or(SIZE_MAX));
  }
}

std::optional<int> MemoryPlanner::overfull_card(const Bytes& bytes) const {
  for (int index = 0; index < count_of(bytes); ++index) {
    const CardMemory& card = limits_.cards[index];
    if (room_for(bytes[index], card) > card.limit_bytes) return index;
  }
  return std::nullopt;
}

bool MemoryPlanner::choose_denoising(const Bytes& beside, FittedRun& run) {
  const auto fits_with = [&](int streamed_steps) {
    run.streaming.share = 1.0 * streamed_steps / kShareSteps;
    run.denoising = dry_run_.denoising(run.streaming.share, run.plan.pieces);
    return fits(total(run.denoising) + beside);
  };
  for (const int pieces : {1, kSomePieces, kMostPieces}) {
    run.plan.pieces = pieces;
    if (fits_with(0)) return true;
    if (pieces > 1 && fits_with(kShareSteps))
      return fits_with(least_that_passes(0, kShareSteps, fits_with));
  }
  return false;
}

bool MemoryPlanner::choose_decoding(const Axes& grid, FittedRun& run) {
  return std::ranges::any_of(kRounds, [&](int rounds) {
    run.plan.decoding_rounds = std::min(rounds, grid[1]);
    run.decoding = dry_run_.decoding(grid, run.plan.decoding_rounds);
    return fits(total(run.decoding));
  });
}

// Previews take the room that the steps leave, or else make a little more of the weights stream.
StageNeed MemoryPlanner::choose_previews(const Axes& grid, FittedRun& run) {
  StageNeed previews;
  for (const int rounds : {1, 2, 4}) {
    run.preview_rounds = std::min(rounds, grid[1]);
    previews = dry_run_.decoding({1, grid[1], grid[2]}, run.preview_rounds);
    if (fits(total(run.denoising) + total(previews))) return previews;
  }
  if (FittedRun tighter = run; choose_denoising(total(previews), tighter)) {
    run = tighter;
    return previews;
  }
  run.preview_rounds = 0;
  run.plan.notes.emplace_back("there is no room for previews");
  return {};
}

FittedRun MemoryPlanner::fit(const ResolvedRequest& resolved, bool decodes, bool previews) {
  decodes_ = decodes;
  FittedRun run{limits_};
  const char* fault = nullptr;
  const StageNeed* need = &(run.encoding = dry_run_.encoding(resolved));
  if (!choose_denoising({}, run)) {
    std::tie(fault, need) = std::pair("denoise", &run.denoising);
  } else if (!fits(total(run.encoding))) {
    fault = resolved.completed.request.image ? "read the prompt and the image" : "read the prompt";
  } else if (decodes_ && !choose_decoding(resolved.shape.grid, run)) {
    std::tie(fault, need) = std::pair("decode", &run.decoding);
  }
  if (fault != nullptr) refuse(resolved.size, fault, *need, what_would_fit(resolved));
  const StageNeed previewing = previews ? choose_previews(resolved.shape.grid, run) : StageNeed();
  complete(resolved.size, previewing, run);
  return run;
}

FittedRun MemoryPlanner::fit_decoding(const VideoSize& size) {
  FittedRun run{limits_};
  if (!choose_decoding(size.grid, run))
    refuse(size, "decode", run.decoding, "the CPU can decode too, with --device cpu");
  complete(size, {}, run);
  run.plan.keeps_weights = false;
  return run;
}

void MemoryPlanner::complete(const VideoSize& size, const StageNeed& previews,
                             FittedRun& run) const {
  MemoryPlan& plan = run.plan;
  const Bytes none(plan.cards.size());
  const Bytes kept = run.denoising.weights + (decodes_ ? run.decoding : previews).weights;
  std::array stages{kept + run.encoding.work, kept + run.denoising.work + previews.work,
                    decodes_ ? kept + run.decoding.work : none};
  plan.keeps_weights = std::ranges::all_of(stages, std::bind_front(&MemoryPlanner::fits, this));
  if (!plan.keeps_weights)
    stages = {none + run.encoding.work, none + total(run.denoising) + total(previews),
              none + total(run.decoding)};
  for (std::size_t index = 0; index < plan.cards.size(); ++index) {
    CardMemory& card = plan.cards[index];
    // A first run encodes before it loads anything.
    card.encode_bytes =
        card.library_bytes + (none + run.encoding.work)[index] +
        (plan.keeps_weights ? runtime_.devices.wholes()[index]->memory_use().now.load() : 0);
    card.denoise_bytes = card.library_bytes + stages[1][index];
    card.decode_bytes = card.library_bytes + stages[2][index];
  }
  plan.resident_bytes = (none + run.denoising.weights)[0];
  plan.streamed_bytes = run.denoising.streamed_bytes;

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
  run.streaming.is_from_disk = converted > spare_bytes / 4 * 3;
  if (!run.streaming.is_from_disk) plan.host_bytes += converted;
  if (run.streaming.is_from_disk)
    plan.notes.push_back(
        fmt::format("the computer's memory is short, so {} of converted weights lie in {} during "
                    "the run; an int8 ConvRot file without a LoRA needs none",
                    format_bytes(converted), HostWeights::folder().string()));
  if (plan.streamed_bytes > spare_bytes)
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
    return fits(total(dry_run_.encoding(resolved))) &&
           (fits(total(dry_run_.denoising(1, kMostPieces))) ||
            fits(total(dry_run_.denoising(0, kMostPieces)))) &&
           (!decodes_ || fits(total(dry_run_.decoding(grid, std::min(kRounds.back(), grid[1])))));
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
  offer(shortened, resolved.size.frames / model.frame_multiple);
  offer(shrunk, kScales - 1);
  return ways.empty() ? "neither a shorter nor a smaller video alone would fit"
                      : fmt::format("{} would fit", fmt::join(ways, " or "));
}

void MemoryPlanner::refuse(const VideoSize& size, const char* stage, const StageNeed& need,
                           const std::string& advice) const {
  const int index = overfull_card(total(need)).value_or(0);
  const CardMemory& card = limits_.cards[index];
  reject("{} at {}x{}x{} needs {} on {} to {}, where {} {}; {}", model_.info.name, size.width,
         size.height, size.frames, format_bytes(room_for(total(need)[index], card)), card.name,
         stage, format_bytes(card.limit_bytes),
         card.limit_bytes == runtime_.max_memory_bytes ? "is allowed" : "is free", advice);
}

}  // namespace sparsp
