#include "pipeline/generator.hpp"

#include <fmt/format.h>

#include "kernels/no_room.hpp"
#include "pipeline/same_run.hpp"
#include "platform/same_file.hpp"
#include "request/presets.hpp"
#include "request/stored_values.hpp"
#include "sparsp/names.hpp"
#include "sparsp/saved_run.hpp"

namespace sparsp {
namespace {

/// As its files and the other processes know a run. `inputs` read from every file.
StoredRun describe_run(const OpenModel& source, const ResolvedRequest& resolved,
                       bool with_inputs = true) {
  StoredRun run{settings_of(resolved.completed.request),
                with_inputs ? digest_inputs(*source.files, *source.watch, resolved) : Digests()};
  run.model = source.files->info.path;
  run.files = source.files->info.parts_found;
  Request& request = run.request;
  if (const auto mask = sparsity_file(request.sparsity))
    request.sparsity = with_sparsity_file(request.sparsity, absolute(*mask));
  if (!request.noise_file.empty()) request.noise_file = absolute(request.noise_file);
  return run;
}

}  // namespace

Generator::Generator(std::shared_ptr<const OpenModel> source, const Hardware& hardware,
                     const Request* first)
    : Runtime(hardware,
              [&] {
                return first == nullptr
                           ? source->watch->digests()
                           : terms_of(describe_run(
                                 *source, ResolvedRequest(*source->files, as_resumed(*first))));
              }),
      model_(std::move(source)),
      asked_precision_(hardware.precision),
      together(*model_->files, *this, all_cards()) {
  for (const int card : all_cards())
    each_card.emplace_back(*model_->files, *this, std::vector{card});
}

bool Generator::takes_int8(const Request& request) const {
  const bool is_int8 = model_->files->architecture.sizes.runs_in_int8(
      precision_for(request.speed, asked_precision_), *devices.whole);
  std::error_code error;
  if (!is_int8 || asked_precision_ != Precision::automatic || !is_first() ||
      !exists(request.checkpoint_file, error))
    return is_int8;
  const std::optional<SavedRun> saved = read_saved_run(request.checkpoint_file);
  return !saved || saved->precision == Precision::int8;
}

ResolvedRequest Generator::accept(const Request& request) const {
  ResolvedRequest resolved(*model_->files, as_resumed(request));
  if (!is_first()) return resolved;
  const std::vector outputs{request.latents_file, request.checkpoint_file};
  std::vector<std::filesystem::path> inputs;
  std::ranges::transform(resolved.completed.files, std::back_inserter(inputs), &ModelFile::path);
  require_apart(outputs, inputs);
  for (const std::filesystem::path& file : outputs) {
    if (!file.empty()) std::ignore = PendingFile(file);
  }
  return resolved;
}

RunState Generator::saved_state(ResolvedRequest& resolved) const {
  const Request& request = resolved.completed.request;
  const std::filesystem::path& file = request.checkpoint_file;
  StoredRun run = describe_run(*model_, resolved, !file.empty() || !request.latents_file.empty());
  const Precision now = run.hardware.precision = arithmetic.precision();
  RunState state(*model_->files, resolved, run);
  if (std::error_code error; !is_first() || !exists(file, error)) return state;
  const StoredRun saved = state.load(file);
  const Precision earlier = saved.hardware.precision;
  if (state.is_finished()) return state;
  // `auto` may go on more exactly: the CPU can finish any card's run.
  const bool is_more_exact = asked_precision_ == Precision::automatic &&
                             (now == Precision::fp32 || earlier == Precision::int8);
  require(earlier == now || (earlier == Precision::automatic && now != Precision::int8) ||
              is_more_exact,
          "{} is the checkpoint of another video: its precision is {}, not {}", file.string(),
          earlier == Precision::automatic ? "bf16 or fp32" : name_of(earlier), name_of(now));
  if (!saved.removed_arithmetic.empty() || (earlier != now && earlier != Precision::automatic)) {
    resolved.completed.notes.push_back(
        fmt::format("the run began {}, and goes on {}in {}",
                    saved.removed_arithmetic.empty() ? fmt::format("in {}", name_of(earlier))
                                                     : "with " + saved.removed_arithmetic,
                    saved.used_removed_sparsity() ? "dense, " : "", name_of(now)));
  }
  return state;
}

Digests Generator::terms(const ResolvedRequest& resolved) const {
  return terms_of(describe_run(*model_, resolved));
}

std::vector<std::string> Generator::warnings_of(const CompletedRequest& completed,
                                                const MemoryPlan& plan) const {
  std::vector<std::string> all;
  for (const auto* some : {&std::as_const(model_->files->info).warnings, &completed.notes,
                           &devices.notes, &plan.notes})
    all.insert(all.end(), some->begin(), some->end());
  return all;
}

void Generator::with_less_memory_if_need_be(
    const std::function<void()>& stage, const std::function<void(double)>& refit,
    const std::function<void(const std::string&)>& warn) const {
  for (const double share : {0.9, 0.75, 0.6}) {
    try {
      stage();
      return;
    } catch (const kernels::NoRoom& failure) {
      if (cluster || fabric->routes() == "nccl") throw;
      try {
        refit(share);
      } catch (const InvalidArgument&) {
        throw kernels::NoRoom(failure);
      }
      warn(fmt::format("a card ran out of memory, so the run goes on in {:.0f}% of what is free",
                       100 * share));
    }
  }
  stage();
}

}  // namespace sparsp
