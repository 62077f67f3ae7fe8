#include "documents.hpp"

#include <nlohmann/json.hpp>
#include <numeric>

#include "names.hpp"

namespace sparsp::cli {
namespace {

template <typename Value>
Document or_null(const std::optional<Value>& value) {
  return value ? Document(*value) : Document();
}

}  // namespace

Document describe_request(const std::string& model_name, const Request& request,
                          Precision precision) {
  Document document{{"version", 1},
                    {"generator", "SparSP " SPARSP_VERSION},
                    {"model", model_name},
                    {"prompt", request.prompt},
                    {"negative_prompt", request.negative_prompt},
                    {"width", or_null(request.width)},
                    {"height", or_null(request.height)},
                    {"frames", or_null(request.frames)},
                    {"fps", or_null(request.fps)},
                    {"steps", or_null(request.steps)},
                    {"guidance", or_null(request.guidance)},
                    {"sampler", name_of(request.sampler.value_or(Sampler::unipc))},
                    {"shift", or_null(request.shift)},
                    {"seed", request.seed},
                    {"sparsity", request.sparsity},
                    {"precision", name_of(precision)}};
  // Videos get passed around, so they name no folder of their maker's.
  if (const std::size_t slash = request.sparsity.rfind('/'); slash != std::string::npos) {
    const std::size_t option = request.sparsity.find("file=");
    const std::size_t kept = option < slash ? option + 5 : 0;
    document["sparsity"] = request.sparsity.substr(0, kept) + request.sparsity.substr(slash + 1);
  }
  if (request.wire != WireFormat::exact) document["wire"] = name_of(request.wire);
  if (!request.noise_file.empty()) document["noise"] = request.noise_file.filename();
  return document;
}

std::uint64_t total_traffic(const Report& report) {
  std::uint64_t total = 0;
  for (const auto& sent : report.traffic) total = std::accumulate(sent.begin(), sent.end(), total);
  return total;
}

Document describe_run(const Report& report, double total_seconds) {
  return {{"version", 1},
          {"bytes_moved", total_traffic(report)},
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
