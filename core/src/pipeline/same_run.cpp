#include "pipeline/same_run.hpp"

#include "models/image_scaling.hpp"
#include "request/stored_values.hpp"
#include "request/version_1.hpp"
#include "support/bytes.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

std::string shown(const std::vector<std::string>& texts) {
  constexpr std::size_t kLongest = 100;
  if (texts.empty()) return "unset";
  if (texts[0].size() > kLongest) return "a long text";
  return parse_number<double>(texts[0]) ? texts[0] : '"' + texts[0] + '"';
}

/// Version 1 stored the pattern as the user wrote it.
std::string resolved_sparsity(const std::string& saved, const ResolvedRequest& resolved) {
  const auto mask = sparsity_file(resolved.pattern.text);
  if (saved == resolved.pattern.text || mask.has_value() != sparsity_file(saved).has_value())
    return saved;
  try {
    return make_pattern(mask ? with_sparsity_file(saved, *mask) : saved, resolved.shape).text;
  } catch (const InvalidArgument&) {
    return saved;
  }
}

void require_same_inputs(const StoredRun& saved, const StoredRun& asked, const std::string& file) {
  Digests now = asked.inputs;
  // The noise has done its work, so its file may have gone.
  if (!now.contains("noise") && saved.inputs.contains("noise") &&
      asked.request.noise_file == saved.request.noise_file)
    now["noise"] = saved.inputs.at("noise");
  Digests then = saved.inputs;
  for (const auto& entry : now) then.try_emplace(entry.first);
  for (const auto& [name, digest] : then) {
    const bool is_request =
        name.ends_with(" image") || name == "source video" || name == "mask" || name == "noise";
    require(digest == now[name], "{} {}: its {} differs", file,
            is_request ? "is the checkpoint of another video" : "was made with other weights",
            replace_all(name, "_", " "));
  }
}

}  // namespace

Digests digest_inputs(const VideoModel& model, const FileWatch& files,
                      const ResolvedRequest& resolved) {
  Digests inputs = files.digests();
  for (const Lora& lora : model.info.loras) {
    inputs["lora"] = digest_of(
        {inputs["lora"], fmt::format("{} {}", lora.strength, lora.strength_2.value_or(0))});
  }
  inputs.merge(digest_request(resolved.completed.request));
  return inputs;
}

Digests digest_request(const Request& request) {
  Digests inputs = digest_pictures(request);
  if (const auto mask = sparsity_file(request.sparsity))
    inputs["mask"] = digest_of({MappedFile(*mask).contents()});
  if (std::error_code error; exists(request.noise_file, error)) {
    const WeightFile noise(request.noise_file);
    const auto latents = noise.tensors.find("latents");
    inputs["noise"] = digest_of({latents == noise.tensors.end() ? "" : latents->second.bytes});
  }
  return inputs;
}

void require_same_run(StoredRun saved, const StoredRun& asked, const VideoModel& model,
                      const ResolvedRequest& resolved) {
  const std::string file = saved.request.checkpoint_file;
  const auto fingerprint = saved.inputs.find(version_1::kFingerprint);
  if (fingerprint != saved.inputs.end())
    saved.request.sparsity = resolved_sparsity(saved.request.sparsity, resolved);
  const OptionValues then = compared_values(saved);
  const OptionValues now = compared_values(asked);
  // In the table's order, which names a size before the pattern that follows from it.
  for (const Option& option : all_options()) {
    const auto value_in = [&](const OptionValues& values) {
      return values.contains(option.name) ? values.at(option.name) : std::vector<std::string>();
    };
    require(value_in(then) == value_in(now),
            "{} is the checkpoint of another video: its {} is {}, not {}", file, option.name,
            shown(value_in(then)), shown(value_in(now)));
  }
  if (fingerprint == saved.inputs.end()) {
    require_same_inputs(saved, asked, file);
    return;
  }
  require(fingerprint->second == version_1::fingerprint(model),
          "{} was made with other weights or LoRAs than these; its model was {}", file,
          saved.model.string());
  const Request& request = saved.request;
  const auto digest_as_used = [&](const Image& image) {
    return digest_of_image(
        crop_to_aspect(image, request.width.value_or(1), request.height.value_or(1)));
  };
  require(request.image && asked.request.image
              ? digest_as_used(*request.image) == digest_as_used(*asked.request.image)
              : request.image == asked.request.image,
          "{} is the checkpoint of another video: its start image differs", file);
}

void require_same_vae(const StoredRun& saved, const VideoModel& model, const FileWatch& files) {
  Digests inputs = saved.inputs;
  require(inputs.contains(version_1::kFingerprint)
              ? inputs[version_1::kFingerprint] == version_1::fingerprint(model)
              : inputs["vae"] == files.digests().at("vae"),
          "the latents in {} were not made with {} and its VAE; name their model with --model, or "
          "choose a VAE with --vae",
          saved.request.checkpoint_file.string(), model.info.name);
}

Digests terms_of(const StoredRun& run) {
  Digests terms = run.inputs;
  for (const auto& [name, texts] : compared_values(run))
    terms[name] = digest_of({terms[name], texts[0]});
  for (const auto& [name, texts] : stored_values(run)) {
    if (find_option(name)->effect == Option::Effect::stored) terms[name] = texts[0];
  }
  return terms;
}

}  // namespace sparsp
