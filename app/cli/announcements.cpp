#include "announcements.hpp"

#include <fmt/format.h>

#include "console.hpp"
#include "platform/environment.hpp"
#include "platform/same_file.hpp"
#include "sparsp/cards.hpp"
#include "sparsp/names.hpp"

namespace sparsp::cli {
namespace {

std::string describe_strengths(const Lora& lora) {
  if (!lora.strength_2) return fmt::format("{}", lora.strength);
  if (lora.strength == *lora.strength_2) return fmt::format("{} on both experts", lora.strength);
  std::vector<std::string> parts;
  for (const auto& [strength, expert] :
       {std::pair(lora.strength, "high"), {*lora.strength_2, "low"}}) {
    if (strength != 0) parts.push_back(fmt::format("{} on the {}-noise expert", strength, expert));
  }
  return fmt::format("{}", fmt::join(parts, ", and "));
}

}  // namespace

void announce_files(const ModelInfo& model, std::string_view parts) {
  for (const ModelFile& file : model.files) {
    // A folder's settings and the like are in the report.
    const bool is_notable = file.path.extension() != ".json" || file.part.starts_with("tokenizer");
    if (is_notable && file.part.starts_with(parts) && file.part != "lora")
      log_info(fmt::format("  {}: {}", file.part, file.path.string()));
  }
}

void announce_done(const std::filesystem::path& output, const Stopwatch& stopwatch) {
  log_info(fmt::format("Wrote {} in {}", output.string(), format_seconds(stopwatch.seconds())));
}

void announce(const ModelInfo& model, const CompletedRequest& completed, const Pipeline& pipeline,
              const Hardware& hardware) {
  log_info(model.note.empty() ? model.name : fmt::format("{}: {}", model.name, model.note));
  if (!is_same_file(model.parts[0].source.parent_path(), demo_model())) announce_files(model);
  for (const Lora& lora : model.loras)
    log_info(fmt::format("  lora: {} at {}", lora.file.string(), describe_strengths(lora)));
  const Request& request = completed.request;
  const std::vector<std::string> devices = pipeline.device_names();
  log_info(fmt::format(
      "{}x{}, {} frames, {} steps, seed {}, {} on {}{}", request.width.value_or(0),
      request.height.value_or(0), request.frames.value_or(0), request.steps.value_or(0),
      request.seed, name_of(pipeline.precision(request)),
      devices.size() > 1 ? fmt::format("{} ranks, the first being ", devices.size()) : "",
      devices[0]));
  if (hardware.device == "auto" && devices[0].starts_with("cpu") && has_nvidia_driver())
    log_warning("this computer's NVIDIA card is not used: " + find_cards().obstacle);
}

void announce(const MemoryPlan& plan) {
  std::vector<std::string> ways;
  if (plan.streamed_bytes > 0)
    ways.push_back(fmt::format("{} of the {} of weights are streamed",
                               format_bytes(plan.streamed_bytes),
                               format_bytes(plan.streamed_bytes + plan.resident_bytes)));
  if (plan.pieces > 1) ways.push_back(fmt::format("the tokens go in {} pieces", plan.pieces));
  if (plan.decoding_rounds > 1)
    ways.push_back(fmt::format("the picture is decoded in {} strips", plan.decoding_rounds));
  const auto tightest = std::ranges::min(plan.cards, {}, [](const CardMemory& card) {
    return std::pair(!card.takes_steps, card.limit_bytes);
  });
  if (!ways.empty())
    log_info(
        fmt::format("To fit {}, {}", format_bytes(tightest.limit_bytes), fmt::join(ways, ", ")));
}

void print_prediction(const MemoryPlan& plan, const StageSeconds& seconds) {
  std::vector<std::vector<std::string>> rows{
      {"predicted", "prompt", "denoising", "decoding", "all", "limit"}};
  for (const CardMemory& card : plan.cards) {
    rows.push_back({card.name, format_bytes(card.encode_bytes), format_bytes(card.denoise_bytes),
                    format_bytes(card.decode_bytes), format_bytes(card.peak_bytes()),
                    format_bytes(card.limit_bytes)});
  }
  rows.push_back(
      {"host", "", "", "", format_bytes(plan.host_bytes), format_bytes(plan.host_limit_bytes)});
  rows.push_back({"  pinned", "", "", "", format_bytes(plan.pinned_bytes)});
  rows.push_back({"time", format_seconds(seconds.encode_text),
                  format_seconds(seconds.load + seconds.denoise), format_seconds(seconds.decode),
                  format_seconds(seconds.total())});
  print_table(rows);
}

}  // namespace sparsp::cli
