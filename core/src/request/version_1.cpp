#include "request/version_1.hpp"

#include <zlib.h>

#include "support/bytes.hpp"
#include "support/strings.hpp"
#include "support/values_json.hpp"

namespace sparsp::version_1 {

Json upgrade_run(const Json& run, const std::string& stored_fingerprint) {
  OptionValues values;
  for (const auto& [key, value] : run.get_ref<const Json::object_t&>()) {
    if (key == "steps_done" || key == "loras" || value.is_null()) continue;
    const std::string text = value.is_number() ? value.dump() : text_from_json(value);
    if (!text.empty())
      values[key == "second_expert" ? "model-2" : replace_all(key, "_", "-")] = {text};
  }
  for (const Json& lora : run.at("loras")) {
    const Json& second = lora.at("strength_2");
    values["lora"].push_back(text_from_json(lora.at("file")) + ":" + lora.at("strength").dump() +
                             (second.is_null() ? "" : "," + second.dump()));
  }
  // The demo model's place changes with the installation. The fingerprint tells it from a namesake.
  const std::filesystem::path model = text_from_json(run.at("model"));
  std::error_code error;
  return {{"settings", values_as_json(values)},
          {"steps_done", run.at("steps_done")},
          {"is_demo", model.filename() == "demo" && !exists(model, error)},
          {"inputs", Json::object({{kFingerprint, stored_fingerprint}})}};
}

bool is_auto(const std::string& sparsity) {
  return sparsity == "auto" || sparsity.starts_with("auto:");
}

void migrate(OptionValues& values) {
  std::ranges::replace_if(values["sparsity"], is_auto, "dense");
  values.erase("wire");
  values.erase("qk");
  std::ranges::replace(values["precision"], std::string("fp8"), std::string("bf16"));
}

std::string removed_arithmetic(const OptionValues& values) {
  std::vector<std::string> used;
  for (const auto& [name, value] :
       {std::pair("wire", "fp8"), {"qk", "int8"}, {"precision", "fp8"}}) {
    if (values.contains(name) && std::ranges::count(values.at(name), value) > 0)
      used.push_back(fmt::format("--{} {}", name, value));
  }
  if (values.contains("sparsity") && std::ranges::any_of(values.at("sparsity"), is_auto))
    used.emplace_back(kRemovedSparsity);
  return fmt::to_string(fmt::join(used, " "));
}

std::string fingerprint(const VideoModel& model) {
  constexpr std::size_t kBytesOfEach = 64;
  uLong sum = 0;
  const auto add = [&](std::string_view bytes) {
    sum += crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()),
                   std::min(bytes.size(), kBytesOfEach));
  };
  for (const WeightSet& expert : model.experts) {
    for (const auto& [name, tensor] : expert.tensors()) {
      add(tensor.bytes);
      for (const TensorChange& change : expert.changes_to(name)) {
        add(change.layer->delta.up.bytes);
        add(raw_bytes_of(change.layer->factor()));
      }
    }
  }
  return fmt::format("{:x}", sum);
}

}  // namespace sparsp::version_1
