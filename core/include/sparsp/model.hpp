#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sparsp/hardware.hpp"
#include "sparsp/hub.hpp"
#include "sparsp/request.hpp"

namespace sparsp {

struct WordGroup {
  std::string name;
  std::vector<std::string> words;
};

struct Lora {
  /// Reads "FILE", "FILE:STRENGTH" or "FILE:HIGH,LOW". Throws InvalidArgument for anything else.
  [[nodiscard]] SPARSP_API static Lora parse(const std::string& text);

  std::filesystem::path file;  ///< A path, or a name in a `loras` folder near the model.
  double strength = 1;
  /// For a second expert. If unset, `strength` serves both, unless the file's name says which
  /// expert it is for.
  std::optional<double> strength_2;

  bool operator==(const Lora&) const = default;
};

/// Files that add to a model or replace its parts. Those left empty are looked for beside it.
struct ModelFiles {
  std::filesystem::path vae;
  std::filesystem::path text_encoder;
  std::filesystem::path tokenizer;
  std::filesystem::path image_encoder;
  std::filesystem::path second_expert;  ///< The one for low noise, or "none" to run without one.
  std::vector<Lora> loras;
  std::filesystem::path audio_vae;
};

enum class ImageUse : std::uint8_t { none, optional, required };

struct ModelPart {
  std::string name;
  std::filesystem::path source;
  std::int64_t parameters = 0;  ///< Those that SparSP uses.
};

/// A file that a model reads.
struct ModelFile {
  std::string part;  ///< Such as "transformer", "tokenizer" or "lora".
  std::filesystem::path path;
};

struct ModelInfo {
  std::string name;
  std::string family;
  std::string note;  ///< What the model's maker wants users to know, if anything.
  std::string example_prompt;
  std::vector<WordGroup> vocabulary;  ///< Empty unless the model knows only these words.
  std::vector<ModelPart> parts;
  std::vector<Lora> loras;            ///< With the strengths that apply.
  std::vector<std::string> warnings;  ///< A LoRA that went on one expert alone, and the like.
  ImageUse image_use = ImageUse::none;
  Request defaults;
  std::vector<ModelFile> files;
  /// Absolute paths that open this model again, whatever is put beside its files meanwhile.
  std::filesystem::path path;
  ModelFiles parts_found;
  ImageUse last_image_use = ImageUse::none;
  /// If set, gives a digest of each part's contents by its name, and of each LoRA by its path. The
  /// first call reads from every file.
  std::function<std::map<std::string, std::string>()> digests;
  int sample_rate = 0;  ///< Above 0 if it makes sound.
};

struct CompletedRequest {
  Request request;  ///< With every optional set.
  /// For the user: sizes that were rounded, words that the model does not know, and the like.
  std::vector<std::string> notes;
  std::vector<ModelFile> files;  ///< The model's, and the mask and the noise.
};

/// The folder of the built-in toy model, which is installed with the library.
[[nodiscard]] SPARSP_API std::filesystem::path demo_model();

/// As locate_model(), for each of the files. A LoRA is first looked for near `model`.
[[nodiscard]] SPARSP_API ModelFiles locate_files(const std::filesystem::path& model,
                                                 ModelFiles files,
                                                 const PullCallbacks& callbacks = {});

class SPARSP_API Pipeline;

/// A checked, mapped checkpoint. It holds nothing on a device, and copies share it.
class SPARSP_API Model {
 public:
  /// Opens a Diffusers folder, a Wan or H3 transformer's safetensors or GGUF file, or a ComfyUI
  /// `models` folder that holds one. Throws InvalidArgument if any file or tensor is missing or
  /// wrong.
  explicit Model(const std::filesystem::path& path, const ModelFiles& files = {});

  [[nodiscard]] const ModelInfo& info() const;

  /// Fills in the defaults and rounds sizes to what the model takes.
  /// Throws InvalidArgument for a request that cannot be run.
  [[nodiscard]] CompletedRequest complete(const Request& request) const;

  /// The picture as a frame of that complete request's video shows it.
  [[nodiscard]] Image frame_of(const Image& picture, const Request& request) const;

  /// The request that made these final latents, or else the defaults at their size.
  /// Throws InvalidArgument unless this model can decode them: SparSP's own latents need the VAE
  /// that they were made for, or another that ModelFiles names.
  [[nodiscard]] Request request_for(const std::filesystem::path& latents) const;

  /// The most that SparSP's own buffers take on one of `ranks` cards that have room for everything.
  /// Throws as complete() does.
  [[nodiscard]] std::uint64_t estimate_memory(const Request& request, int ranks,
                                              Precision precision) const;

 private:
  friend class Pipeline;
  struct SPARSP_HIDDEN State;
  std::shared_ptr<const State> state_;
};

struct FoundWeights {
  std::vector<std::filesystem::path> models;  ///< Transformers' files, and Diffusers folders.
  std::vector<std::filesystem::path> loras;
};

/// What lies where ComfyUI's folder, or its `models`, keeps such files. None is opened. Throws
/// InvalidArgument for an unreadable extra_model_paths.yaml.
[[nodiscard]] SPARSP_API FoundWeights find_weights(const std::filesystem::path& folder);

struct WeightFileInfo {
  std::string contents;         ///< What its tensors show it to be, in words.
  bool is_transformer = false;  ///< One that Model opens.
  bool is_lora = false;
  std::int64_t parameters = 0;
  std::vector<std::string> types;  ///< Of its tensors, the most used first.
};

/// Nothing unless the file is of a kind that holds weights. Throws InvalidArgument if it is damaged
/// or a pickle.
[[nodiscard]] SPARSP_API std::optional<WeightFileInfo> inspect_weights(
    const std::filesystem::path& file);

}  // namespace sparsp
