#include <fmt/format.h>

#include <cmath>

#include "memory/dry_run.hpp"
#include "models/description.hpp"
#include "models/families.hpp"
#include "models/finding/model_folders.hpp"
#include "models/framing.hpp"
#include "pipeline/model_state.hpp"
#include "pipeline/same_run.hpp"
#include "platform/same_file.hpp"
#include "request/presets.hpp"
#include "request/resolved_request.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

std::unique_ptr<VideoModel> open_described(const std::filesystem::path& path,
                                           const ModelFiles& files) {
  std::unique_ptr<VideoModel> model = open_model(path, files);
  read_description(path, model->info);
  return model;
}

}  // namespace

// A file's own name may have a colon too.
Lora Lora::parse(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  std::error_code error;
  if (colon == std::string::npos || std::filesystem::exists(text, error)) return {text};
  const std::vector<std::string> strengths = split(text.substr(colon + 1), ',');
  const auto strength = [&](std::size_t index) {
    const auto value =
        index < strengths.size() ? parse_number<double>(strengths[index]) : std::nullopt;
    if (!value || strengths.size() > 2)
      reject(
          "the LoRA \"{}\" is no file; a strength goes after a colon, as in FILE:0.8 or "
          "FILE:1,0.5",
          text);
    return *value;
  };
  return {text.substr(0, colon), strength(0),
          strengths.size() > 1 ? std::optional(strength(1)) : std::nullopt};
}

OpenModel::OpenModel(const std::filesystem::path& given_path, const ModelFiles& given)
    : files(open_described(given_path, given)),
      watch(std::make_shared<FileWatch>(files->info.files)),
      has_chosen_vae(!given.vae.empty()) {
  ModelInfo& info = files->info;
  info.digests = [watched = watch, loras = info.loras] {
    return watched->digests_with_loras(loras);
  };
  std::filesystem::path& path = info.path = absolute(given_path);
  ModelFiles& parts = info.parts_found = given;
  const std::map<std::string, std::filesystem::path*> places{
      {"transformer", &path},
      {"transformer_2", &parts.second_expert},
      {"vae", &parts.vae},
      {"audio_vae", &parts.audio_vae},
      {"text_encoder", &parts.text_encoder},
      {"image_encoder", &parts.image_encoder}};
  std::error_code error;
  const bool were_found = !exists(index_in(given_path), error);
  for (const ModelPart& part : info.parts) {
    const auto place = places.find(part.name);
    if (place != places.end() &&
        (were_found || (place->second != &path && !place->second->empty())))
      *place->second = absolute(part.source);
  }
  const auto tokenizer = std::ranges::find(info.files, "tokenizer", &ModelFile::part);
  if (were_found && tokenizer != info.files.end() &&
      absolute(tokenizer->path) != parts.text_encoder)
    parts.tokenizer = tokenizer->path;
  if (!parts.tokenizer.empty()) parts.tokenizer = absolute(parts.tokenizer);
  parts.loras = info.loras;
  for (Lora& lora : parts.loras) lora.file = absolute(lora.file);
}

Model::Model(const std::filesystem::path& path, const ModelFiles& files)
    : state_(std::make_shared<State>(path, files)) {}

ModelFiles locate_files(const std::filesystem::path& model, ModelFiles files,
                        const PullCallbacks& callbacks) {
  for (std::filesystem::path* file : {&files.vae, &files.text_encoder, &files.tokenizer,
                                      &files.image_encoder, &files.second_expert, &files.audio_vae})
    *file = locate_model(*file, callbacks);
  for (Lora& lora : files.loras) lora.file = locate_model(find_lora(lora.file, model), callbacks);
  return files;
}

FoundWeights find_weights(const std::filesystem::path& folder) {
  const ModelFolders near(folder);
  const auto files_of = [&](const ModelFolders::Kinds& kinds) {
    Paths all;
    for (const Paths& group : near.weights(kinds))
      all.insert(all.end(), group.begin(), group.end());
    std::ranges::sort(all);
    return all;
  };
  FoundWeights found{files_of({"diffusion_models", "unet"}), files_of({"loras", "Lora"})};
  for (const Paths& group : near.folders({"diffusers"})) {
    for (const std::filesystem::path& place : group) {
      std::error_code error;
      for (const auto& entry : std::filesystem::directory_iterator(place, error)) {
        if (exists(index_in(entry), error)) found.models.push_back(entry);
      }
    }
  }
  return found;
}

const ModelInfo& Model::info() const { return state_->files->info; }

Image Model::frame_of(const Image& picture, const Request& request) const {
  const Image frame{request.width.value_or(0), request.height.value_or(0)};
  if (picture.width == frame.width && picture.height == frame.height) return picture;
  const Axes stride = state_->files->architecture.token_stride();
  const Framing framing({1, frame.height / stride[1], frame.width / stride[2]}, stride,
                        request.convention_in_use());
  return framing.frame(picture);
}

Request Model::request_for(const std::filesystem::path& latents) const {
  const Architecture& architecture = state_->files->architecture;
  const std::optional<StoredRun> saved = stored_run_in(WeightFile(latents));
  if (saved && saved->request.steps != saved->steps_done) {
    reject(
        "{} holds a run after {} of its {} steps, which would decode to noise; finish it with "
        "sparsp generate --resume",
        latents.string(), saved->steps_done, saved->request.steps.value_or(0));
  }
  const auto [frames, rows, columns] = Latents::size_in(latents, architecture.latents);
  if (saved && (!state_->has_chosen_vae || is_same_file(info().parts_found.vae, saved->files.vae)))
    require_same_vae(*saved, *state_->files, *state_->watch);
  const Axes& stride = architecture.vae_stride;
  CompletedRequest completed{saved ? saved->request : info().defaults, {}};
  if (saved && saved->used_removed_sparsity()) completed.request.sparsity.clear();
  completed.request.frames = std::max(architecture.frames_of(frames), 1);
  completed.request.height = rows * stride[1];
  completed.request.width = columns * stride[2];
  std::ignore = VideoSize(completed, info().defaults, architecture);
  require(completed.notes.empty(), "the latents in {} are of a size that {} does not make: {}",
          latents.string(), info().name, fmt::join(completed.notes, "; "));
  return completed.request;
}

std::uint64_t Model::estimate_memory(const Request& request, int ranks, Precision precision) const {
  require(ranks >= 1 && ranks <= kMostRanks, "cannot estimate memory for {} ranks", ranks);
  const ResolvedRequest resolved(*state_->files, request);
  std::vector<DeviceInfo> cards(ranks);
  for (int rank = 0; rank < ranks; ++rank) cards[rank] = {.card = rank};
  const Arithmetic arithmetic =
      state_->files->architecture.sizes.on_gpu(precision_for(request.speed, precision));
  Runtime runtime(cards, 0, {std::vector<RankSpeed>(ranks), {}}, arithmetic);
  const std::vector<int> all = runtime.all_cards();
  DryRun dry_run(*state_->files, std::move(runtime));
  const StageNeed encoding = dry_run.encoding(resolved);
  const StageNeed denoising =
      dry_run.denoising({all, {std::vector<std::optional<double>>(ranks, 0.0)}});
  const StageNeed decoding = dry_run.decoding(resolved.shape.grid, 1, all);
  return std::max(encoding.work[0], denoising.weights[0] + decoding.weights[0] +
                                        std::max(denoising.work[0], decoding.work[0]));
}

CompletedRequest Model::complete(const Request& request) const {
  return ResolvedRequest(*state_->files, as_resumed(request)).completed;
}

}  // namespace sparsp
