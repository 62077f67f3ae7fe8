#include <nlohmann/json.hpp>

#include "pipeline/same_run.hpp"
#include "request/stored_values.hpp"
#include "sparsp/pipeline.hpp"
#include "support/strings.hpp"

namespace sparsp {

std::string request_as_json(const ModelInfo& model, const Request& request, Precision precision) {
  using Document = nlohmann::ordered_json;
  Document document{
      {"version", kFormatVersion}, {"generator", "SparSP " SPARSP_VERSION}, {"model", model.name}};
  RunSettings settings = settings_of(request);
  settings.hardware.precision = precision;
  const OptionValues values = shared_values(settings);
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
  if (const auto mask = sparsity_file(request.sparsity)) document["mask"] = mask->filename();
  Digests contents = model.digests ? model.digests() : Digests();
  for (const ModelFile& file : model.files) {
    if (contents.contains(file.part) && file.part != "config" &&
        !document["parts"].contains(file.part))
      document["parts"][file.part] = file.path.filename();
  }
  for (const Lora& lora : model.loras) {
    Document entry{{"file", lora.file.filename()}, {"strength", lora.strength}};
    if (lora.strength_2) entry["strength_2"] = *lora.strength_2;
    if (contents.contains(lora.file)) entry["digest"] = contents[lora.file];
    document["loras"].push_back(entry);
  }
  std::erase_if(contents, [&](const auto& entry) {
    return entry.first != "config" && !document["parts"].contains(entry.first);
  });
  contents.merge(digest_request(request));
  for (const auto& [name, digest] : contents)
    document["digests"][replace_all(name, " ", "_")] = digest;
  return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace sparsp
