#include "pipeline/same_run.hpp"

#include <zlib.h>

#include "models/image_scaling.hpp"
#include "sparsp/names.hpp"
#include "support/bytes.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

constexpr std::array kResultKeys{"prompt", "negative_prompt", "width",      "height",  "frames",
                                 "steps",  "guidance",        "guidance_2", "sampler", "shift",
                                 "seed",   "sparsity",        "wire",       "qk"};

/// A sum of CRC-32s over the first bytes of the transformer's and the LoRAs' tensors.
std::string fingerprint_of_version_1(const VideoModel& model) {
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

std::string shown(const Json& value) {
  constexpr std::size_t kLongest = 80;
  const std::string text = value.dump();
  return text.size() <= kLongest ? text : "a long text";
}

/// A mask counts by its contents, and not by its place.
Json settings_of(SavedRun run) {
  run.request.sparsity = with_sparsity_file(run.request.sparsity, "FILE");
  return describe_saved_run(run);
}

std::string digest_of_image(const Image& image) {
  return digest_of({raw_bytes_of(image.width), raw_bytes(image.rgb)});
}

void require_same_inputs(const StoredRun& saved, const StoredRun& asked, const std::string& file) {
  Digests then = saved.inputs;
  Digests now = asked.inputs;
  // The noise has done its work, so its file may have gone.
  if (now["noise"].empty() && asked.request.noise_file == saved.request.noise_file)
    now["noise"] = then["noise"];
  for (const Digests* names : {&saved.inputs, &asked.inputs}) {
    for (const auto& entry : *names) {
      const std::string& name = entry.first;
      const bool is_request = name == "start image" || name == "mask" || name == "noise";
      require(then[name] == now[name], "{} {}: its {} differs", file,
              is_request ? "is the checkpoint of another video" : "was made with other weights",
              replace_all(name, "_", " "));
    }
  }
}

}  // namespace

Digests digest_inputs(const VideoModel& model, const FileWatch& files,
                      const ResolvedRequest& resolved) {
  const Request& request = resolved.completed.request;
  Digests inputs = files.digests();
  for (const Lora& lora : model.info.loras) {
    inputs["lora"] = digest_of(
        {inputs["lora"], fmt::format("{} {}", lora.strength, lora.strength_2.value_or(0))});
  }
  if (request.image) inputs["start image"] = digest_of_image(*request.image);
  if (const auto mask = sparsity_file(request.sparsity))
    inputs["mask"] = digest_of({MappedFile(*mask).contents()});
  if (std::error_code error; exists(request.noise_file, error)) {
    const WeightFile noise(request.noise_file);
    const auto latents = noise.tensors.find("latents");
    inputs["noise"] = digest_of({latents == noise.tensors.end() ? "" : latents->second.bytes});
  }
  return inputs;
}

void require_same_run(const StoredRun& saved, const StoredRun& asked, const VideoModel& model) {
  const std::string file = saved.request.checkpoint_file;
  const Json then = settings_of(saved);
  const Json now = settings_of(asked);
  for (const char* key : kResultKeys) {
    require(then[key] == now[key], "{} is the checkpoint of another video: its {} is {}, not {}",
            file, key, shown(then[key]), shown(now[key]));
  }
  require(saved.request.noise_file.empty() == asked.request.noise_file.empty(),
          "{} is the checkpoint of another video: its noise differs", file);
  if (!saved.old_fingerprint) {
    require_same_inputs(saved, asked, file);
    return;
  }
  require(saved.old_fingerprint == fingerprint_of_version_1(model),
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
  const auto vae = saved.inputs.find("vae");
  require(saved.old_fingerprint
              ? saved.old_fingerprint == fingerprint_of_version_1(model)
              : vae != saved.inputs.end() && vae->second == files.digests().at("vae"),
          "the latents in {} were not made with {} and its VAE; name their model with --model, or "
          "choose a VAE with --vae",
          saved.request.checkpoint_file.string(), model.info.name);
}

Digests terms_of(const StoredRun& run) {
  Digests terms = run.inputs;
  const Json settings = settings_of(run);
  for (const char* key : kResultKeys) terms[key] = digest_of({settings[key].dump()});
  terms["strategy"] = name_of(run.request.strategy);
  return terms;
}

}  // namespace sparsp
