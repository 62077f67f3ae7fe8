#include "announcements.hpp"

#include <fmt/format.h>

#include "console.hpp"
#include "sparsp/cards.hpp"
#include "sparsp/names.hpp"

namespace sparsp::cli {

void announce(const ModelInfo& model, const CompletedRequest& completed, const Pipeline& pipeline,
              const Hardware& hardware) {
  for (const std::string& warning : model.warnings) log_warning(warning);
  for (const std::string& note : completed.notes) log_warning(note);
  log_info(model.note.empty() ? model.name : fmt::format("{}: {}", model.name, model.note));
  std::error_code error;
  for (const ModelPart& part : model.parts) {
    if (is_regular_file(part.source, error))
      log_info(fmt::format("  {}: {}", part.name, part.source.string()));
  }
  const Request& request = completed.request;
  const std::vector<std::string> devices = pipeline.device_names();
  log_info(fmt::format(
      "{}x{}, {} frames, {} steps, seed {}, {} on {}{}", request.width.value_or(0),
      request.height.value_or(0), request.frames.value_or(0), request.steps.value_or(0),
      request.seed, name_of(pipeline.precision()),
      devices.size() > 1 ? fmt::format("{} ranks, the first being ", devices.size()) : "",
      devices[0]));
  if (hardware.device == "auto" && devices[0].starts_with("cpu") &&
      std::filesystem::exists("/dev/nvidiactl", error))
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
  if (!ways.empty())
    log_info(fmt::format(
        "To fit {}, {}",
        format_bytes(std::ranges::min(plan.cards, {}, &CardMemory::limit_bytes).limit_bytes),
        fmt::join(ways, ", ")));
  for (const std::string& note : plan.notes) log_warning(note);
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
