#include <nlohmann/json.hpp>

#include "sparsp/pipeline.hpp"

namespace sparsp {

std::string report_as_json(const Report& report) {
  using Document = nlohmann::ordered_json;
  const auto or_null = [](const std::optional<double>& value) {
    return value ? Document(*value) : Document();
  };
  const StageSeconds& seconds = report.seconds;
  return Document{{"version", 1},
                  {"bytes_moved", total_of(report.traffic)},
                  {"planned_bytes", report.planned_bytes},
                  {"traffic", report.traffic},
                  {"mask_bytes", report.mask_bytes},
                  {"guidance_split", report.guidance_split},
                  {"density", report.density},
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
                  {"peak_memory_bytes", report.peak_memory_bytes}}
      .dump();
}

}  // namespace sparsp
