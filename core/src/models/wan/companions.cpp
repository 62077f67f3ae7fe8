#include "models/wan/companions.hpp"

#include <fmt/format.h>

#include <set>

#include "models/expert_names.hpp"
#include "models/wan/single_files.hpp"
#include "support/require.hpp"
#include "text/tokenizer_files.hpp"
#include "text/unicode.hpp"

namespace sparsp::wan {
namespace {

namespace fs = std::filesystem;

using Folders = std::initializer_list<const char*>;
using Fits = std::function<bool(const Config&)>;

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

/// Adds the files of weights in `folder`, and in its folders down to `depth`, the largest first.
/// Shards count as their folder.
void list_weights(const fs::path& folder, int depth, std::vector<fs::path>& files) {
  std::error_code error;
  std::set<std::pair<std::uintmax_t, fs::path>, std::greater<>> found;
  const auto options = fs::directory_options::follow_directory_symlink |
                       fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator entry(folder, options, error); entry != end(entry);
       entry.increment(error)) {
    if (entry.depth() >= depth) entry.disable_recursion_pending();
    const fs::path ending = entry->path().extension();
    const bool is_shard = has_match(entry->path().filename().string(), R"(-\d{5}-of-\d{5}\.)");
    if (ending == ".safetensors" || ending == ".gguf" || ending == ".sft")
      found.emplace(entry->file_size(error),
                    is_shard ? entry->path().parent_path() : entry->path());
  }
  for (const auto& entry : found) files.push_back(entry.second);
}

/// A damaged file that nobody named is no reason to stop.
std::optional<Component> try_file(const fs::path& file, Recognizer* recognize) {
  try {
    return recognize(Checkpoint(file));
  } catch (const InvalidArgument&) {
    return std::nullopt;
  }
}

fs::path only_transformer_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const char* name : {"diffusion_models", "unet", "checkpoints", "models/diffusion_models",
                           "models/unet", "models/checkpoints"})
    list_weights(folder / name, 2, files);
  list_weights(folder, 0, files);
  std::set<std::string> found;
  for (const fs::path& file : files) {
    const auto name = read_expert_name(file);
    if (name && !name->is_high && is_there(name->partner)) continue;
    const auto transformer = try_file(file, find_transformer);
    if (transformer && unsupported_variant(*transformer).empty()) found.insert(file);
  }
  require(!found.empty(),
          "{} holds no model: it has no model_index.json, and no Wan transformer in a safetensors "
          "or GGUF file",
          folder.string());
  require(found.size() == 1, "{} holds several models; name one of them: {}", folder.string(),
          fmt::join(found, ", "));
  return *found.begin();
}

std::optional<Tokenizer> tokenizer_in(const Checkpoint& file) {
  for (const auto& [name, tensor] : file.tensors()) {
    if (name.ends_with("spiece_model"))
      return tokenizer_from_sentencepiece(tensor.bytes, file.origin());
  }
  const WeightFile& header = file.first_file();
  if (header.pieces.empty()) return std::nullopt;
  return tokenizer_from_pieces(header.pieces, header.piece_scores, file.origin());
}

/// Looks for a transformer's other parts, and notes those that it misses.
class Neighbourhood {
 public:
  explicit Neighbourhood(fs::path transformer) : transformer_(std::move(transformer)) {}

  [[nodiscard]] std::vector<fs::path> candidates(Folders folders) const {
    std::vector<fs::path> files{transformer_};
    fs::path root = fs::absolute(transformer_).lexically_normal().parent_path();
    list_weights(root, 0, files);
    // ComfyUI users sort their models into folders of their own, a level or two deep.
    for (int level = 0; level < 4 && root.has_relative_path(); ++level, root = root.parent_path()) {
      for (const char* folder : folders) list_weights(root / folder, 2, files);
    }
    return files;
  }

  std::optional<Component> find(const fs::path& given, Folders folders, Recognizer* recognize,
                                const Fits& fits, const std::string& advice) {
    if (!given.empty()) return open_component(*folders.begin(), given, recognize);
    for (const fs::path& file : candidates(folders)) {
      if (auto found = try_file(file, recognize); found && fits(found->config)) return found;
    }
    missing.push_back(advice);
    return std::nullopt;
  }

  std::optional<Tokenizer> find_tokenizer(const fs::path& given, const fs::path& encoder) {
    if (!given.empty()) return open_tokenizer(given);
    if (auto own = tokenizer_in(Checkpoint(encoder))) return own;
    for (const char* place : {".", "tokenizer", "google/umt5-xxl", "../tokenizer"}) {
      const fs::path folder = encoder.parent_path() / place;
      if (is_there(folder / "tokenizer.json") || is_there(folder / "spiece.model"))
        return open_tokenizer(folder);
    }
    missing.push_back(
        fmt::format("a tokenizer, which {} does not hold (give tokenizer.json from google/umt5-xxl "
                    "with --tokenizer)",
                    encoder.filename().string()));
    return std::nullopt;
  }

  std::vector<std::string> missing;

 private:
  fs::path transformer_;
};

Component open_transformer(const fs::path& path) {
  const Checkpoint file(path);
  const std::optional<Component> found = find_transformer(file);
  if (!found || !unsupported_variant(*found).empty())
    reject("{} is no model to run: it holds {}", path.string(), describe_contents(file));
  return *found;
}

/// The files for high and for low noise. The second is empty for a model of one transformer.
std::pair<fs::path, fs::path> experts_for(const fs::path& file, const fs::path& given_second,
                                          std::vector<std::string>& missing) {
  const std::optional<ExpertName> name = read_expert_name(file);
  if (!given_second.empty() || !name) return {file, given_second};
  if (is_there(name->partner))
    return name->is_high ? std::pair(file, name->partner) : std::pair(name->partner, file);
  if (name->says_noise)
    missing.push_back(fmt::format(
        "the other expert (put {} beside it, or give the one for low noise with --model-2)",
        name->partner.filename().string()));
  return {file, {}};
}

}  // namespace

std::unique_ptr<VideoModel> open_files(const fs::path& path, const ModelFiles& files) {
  std::error_code error;
  const fs::path file = fs::is_directory(path, error) ? only_transformer_in(path) : path;
  Neighbourhood near(file);
  const auto [high, low] = experts_for(file, files.second_expert, near.missing);
  const Component transformer = open_transformer(high);
  const Config& config = transformer.config;
  const int channels = config.get("out_channels", 0);
  const bool is_5b = channels != 16;
  const bool takes_image = config.get("in_channels", 0) > channels;

  const auto vae = near.find(
      files.vae, {"vae", "VAE"}, find_vae,
      [&](const Config& found) { return found.get("z_dim", 0) == channels; },
      fmt::format("the VAE (put {} in models/vae, or give it with --vae)",
                  is_5b ? "wan2.2_vae.safetensors" : "wan_2.1_vae.safetensors"));
  const auto is_umt5 = [&](const Config& found) {
    return found.get<std::string>("model_type", "") == "umt5" &&
           found.get("d_model", 0) == config.get("text_dim", 0);
  };
  const auto text_encoder =
      near.find(files.text_encoder, {"text_encoder", "text_encoders", "clip"}, find_t5, is_umt5,
                "the text encoder (put umt5_xxl_fp8_e4m3fn_scaled.safetensors in "
                "models/text_encoders, or give it with --text-encoder)");
  const auto tokenizer = text_encoder
                             ? near.find_tokenizer(files.tokenizer, text_encoder->weights.origin())
                             : std::nullopt;
  std::optional<Component> image_encoder;
  if (config.has("image_dim")) {
    image_encoder = near.find(
        files.image_encoder, {"image_encoder", "clip_vision"}, find_clip_vision,
        [&](const Config& found) {
          return found.get("hidden_size", 0) == config.get("image_dim", 0);
        },
        "the image encoder (put clip_vision_h.safetensors in models/clip_vision, or give it with "
        "--image-encoder)");
  }
  if (!near.missing.empty() || !vae || !text_encoder || !tokenizer)
    reject("{} lacks {}", file.string(), fmt::join(near.missing, "; and "));

  // These settings are those of the Diffusers folders.
  const std::string index =
      fmt::format(R"({{"expand_timesteps": {}, "boundary_ratio": {}}})", is_5b,
                  low.empty()   ? "null"
                  : takes_image ? "0.9"
                                : "0.875");
  SolverConfig solver;
  solver.shift = is_5b ? 5 : 3;
  std::unique_ptr<VideoModel> model =
      assemble({Config::of(index, file.string()), solver, transformer,
                low.empty() ? std::nullopt : std::optional(open_transformer(low).weights), *vae,
                *text_encoder, *tokenizer, image_encoder});
  if (!fs::is_directory(high, error)) model->info.name = high.stem();
  if (low.empty() && takes_image && !image_encoder)
    model->info.warnings.emplace_back(
        "this kind of model has two experts, but one takes all the steps; give the other with "
        "--model-2");
  return model;
}

}  // namespace sparsp::wan
