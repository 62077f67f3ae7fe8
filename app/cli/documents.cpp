#include "documents.hpp"

#include <nlohmann/json.hpp>

namespace sparsp::cli {
namespace {

template <typename Value>
Document or_null(const std::optional<Value>& value) {
  return value ? Document(*value) : Document();
}

}  // namespace

Document describe_request(const ModelInfo& model, const Request& request, Precision precision) {
  return Document::parse(request_as_json(model, request, precision));
}

Document describe_run(const Report& report, double total_seconds) {
  return {{"version", 1},
          {"bytes_moved", total_of(report.traffic)},
          {"planned_bytes", report.planned_bytes},
          {"traffic", report.traffic},
          {"mask_bytes", report.mask_bytes},
          {"guidance_split", report.guidance_split},
          {"density", report.density},
          {"mean_kept_mass", or_null(report.mean_kept_mass)},
          {"lowest_kept_mass", or_null(report.lowest_kept_mass)},
          {"seconds",
           {{"encode_text", report.seconds.encode_text},
            {"load", report.seconds.load},
            {"denoise", report.seconds.denoise},
            {"decode", report.seconds.decode},
            {"total", total_seconds}}},
          {"step_seconds", report.step_seconds},
          {"peak_memory_bytes", report.peak_memory_bytes}};
}

}  // namespace sparsp::cli
