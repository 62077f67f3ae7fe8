#include <nlohmann/json.hpp>

#include "request/stored_values.hpp"
#include "sparsp/pipeline.hpp"
#include "support/strings.hpp"

namespace sparsp {

std::string request_as_json(const ModelInfo& model, const Request& request, Precision precision) {
  using Document = nlohmann::ordered_json;
  Document document{
      {"version", kFormatVersion}, {"generator", "SparSP " SPARSP_VERSION}, {"model", model.name}};
  const OptionValues values = shared_values({.image = request.image ? request.image->name : "",
                                             .request = request,
                                             .hardware = {.precision = precision}});
  for (const Option& option : all_options()) {
    const auto found = values.find(option.name);
    if (found == values.end()) continue;
    const std::string& text = found->second[0];
    // Nothing says how another program's latents were made.
    if (text == "auto" && option.kind != Option::Kind::prompt) continue;
    const bool is_number =
        option.kind == Option::Kind::integer || option.kind == Option::Kind::number;
    document[replace_all(option.name, "-", "_")] =
        is_number && Document::accept(text) ? Document::parse(text) : Document(text);
  }
  for (const ModelPart& part : model.parts) {
    std::error_code error;
    if (part.name != "vae_encoder" && is_regular_file(part.source, error))
      document["parts"][part.name] = part.source.filename();
  }
  for (const Lora& lora : model.loras) {
    Document entry{{"file", lora.file.filename()}, {"strength", lora.strength}};
    if (lora.strength_2) entry["strength_2"] = *lora.strength_2;
    document["loras"].push_back(entry);
  }
  return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace sparsp
