#include <nlohmann/json.hpp>

#include "sparsity/pattern_options.hpp"
#include "sparsp/names.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

std::string request_as_json(const ModelInfo& model, const Request& request, Precision precision) {
  using Document = nlohmann::ordered_json;
  const auto or_null = [](const auto& value) { return value ? Document(*value) : Document(); };
  Document document{{"version", 1},
                    {"generator", "SparSP " SPARSP_VERSION},
                    {"model", model.name},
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
  if (const auto mask = sparsity_file(request.sparsity))
    document["sparsity"] = with_sparsity_file(request.sparsity, mask->filename());
  for (const ModelPart& part : model.parts) {
    std::error_code error;
    if (part.name != "vae_encoder" && is_regular_file(part.source, error))
      document["parts"][part.name] = part.source.filename();
  }
  if (request.guidance_2) document["guidance_2"] = *request.guidance_2;
  if (request.image) document["image"] = request.image->name;
  for (const Lora& lora : model.loras) {
    Document entry{{"file", lora.file.filename()}, {"strength", lora.strength}};
    if (lora.strength_2) entry["strength_2"] = *lora.strength_2;
    document["loras"].push_back(entry);
  }
  if (request.wire != WireFormat::exact) document["wire"] = name_of(request.wire);
  if (request.qk != QkFormat::exact) document["qk"] = name_of(request.qk);
  if (!request.noise_file.empty()) document["noise"] = request.noise_file.filename();
  return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace sparsp
