#include <nlohmann/json.hpp>

#include "sparsp/pipeline.hpp"

namespace sparsp {

std::string report_as_json(const Report& report) {
  using Document = nlohmann::ordered_json;
  const auto or_null = [](const std::optional<double>& value) {
    return value ? Document(*value) : Document();
  };
  Document files = Document::array();
  for (const ModelFile& file : report.files)
    files.push_back({{"part", file.part}, {"path", file.path}});
  Document loras = Document::array();
  for (const Lora& lora : report.loras) {
    Document& entry =
        loras.emplace_back(Document{{"file", lora.file}, {"strength", lora.strength}});
    if (!lora.strength_2) continue;
    entry["strength_2"] = *lora.strength_2;
    entry["experts"] = Document::array();
    if (lora.strength != 0) entry["experts"].push_back("high");
    if (lora.strength_2 != 0) entry["experts"].push_back("low");
  }
  const StageSeconds& seconds = report.seconds;
  return Document{{"version", 1},
                  {"bytes_moved", total_of(report.traffic)},
                  {"planned_bytes", report.planned_bytes},
                  {"traffic", report.traffic},
                  {"mask_bytes", report.mask_bytes},
                  {"guidance_split", report.guidance_split},
                  {"density", report.density},
                  {"mean_error", or_null(report.mean_error)},
                  {"highest_error", or_null(report.highest_error)},
                  {"cached_steps", report.cached_steps},
                  {"mean_kept_mass", or_null(report.mean_kept_mass)},
                  {"lowest_kept_mass", or_null(report.lowest_kept_mass)},
                  {"seconds",
                   {{"encode_text", seconds.encode_text},
                    {"load", seconds.load},
                    {"denoise", seconds.denoise},
                    {"decode", seconds.decode},
                    {"total", seconds.total()}}},
                  {"first_step", report.first_step},
                  {"step_seconds", report.step_seconds},
                  {"peak_memory_bytes", report.peak_memory_bytes},
                  {"warnings", report.warnings},
                  {"files", files},
                  {"loras", loras}}
      .dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace sparsp
