#include "options.hpp"

#include "support/units.hpp"

namespace sparsp::cli {

CLI::Option* add_path(CLI::App* command, const std::string& flag, std::filesystem::path& target,
                      const std::string& help) {
  const auto store = [&target, flag](const std::string& text) {
    require(!text.empty(), "{} needs a file name", flag);
    target = text;
  };
  return command->add_option_function<std::string>(flag, store, help)->type_name("FILE");
}

void add_json(CLI::App* command, bool& json) {
  command->add_flag("--json", json, "Print one JSON object on standard output");
}

void add_size_options(CLI::App* command, Request& request) {
  add_number<int>(command, "--width", request.width, "Pixels across");
  add_number<int>(command, "--height", request.height, "Pixels down");
  add_number<int>(command, "--frames", request.frames, "Length in frames");
  add_number<int>(command, "--steps", request.steps, "Denoising steps");
  add_number<double>(command, "--guidance", request.guidance,
                     "How hard to follow the prompt; 1 halves the work");
  command
      ->add_option(
          "--sparsity", request.sparsity,
          "auto[:quality=X], dense, window, radial, spatial-temporal, top-k, top-p or FILE.npy")
      ->type_name("PATTERN[:OPTIONS]");
}

void add_placement_options(CLI::App* command, Hardware& hardware) {
  command->add_option("--device", hardware.device, "Where to run")
      ->type_name("auto|cpu|cuda|cuda:0,2");
  add_number<int>(command, "--ranks", hardware.ranks,
                  "One for each card by default; more cuts the cards into slices");
  add_choice<TransportKind>(command, "--transport", hardware.transport,
                            "How data crosses between ranks");
}

void add_hardware_options(CLI::App* command, Hardware& hardware) {
  add_placement_options(command, hardware);
  add_choice<Precision>(command, "--precision", hardware.precision,
                        "auto is bf16 on a GPU and fp32 on the CPU");
  add_number<double>(command, "--timeout", hardware.timeout_seconds,
                     "Seconds to wait for a stuck card or rank; 120 on GPUs");
}

void add_model_files(CLI::App* command, ModelFiles& files) {
  add_path(command, "--model-2", files.second_expert, "The expert for low noise, or none");
  add_path(command, "--vae", files.vae, "Instead of the model's own, or the one beside it");
  add_path(command, "--text-encoder", files.text_encoder, "Likewise");
  add_path(command, "--tokenizer", files.tokenizer, "Likewise");
  add_path(command, "--image-encoder", files.image_encoder,
           "Likewise; CLIP, for Wan2.1 image-to-video");
  const auto store = [&files](const std::vector<std::string>& texts) {
    files.loras.clear();  // a resumed run's
    for (const std::string& text : texts) files.loras.push_back(Lora::parse(text));
  };
  command
      ->add_option_function<std::vector<std::string>>(
          "--lora", store, "May come several times; a second strength is the low-noise expert's")
      ->type_name("FILE[:STRENGTH[,STRENGTH]]")
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void add_video_options(CLI::App* command, VideoOptions& options) {
  command
      ->add_option("--model", options.model,
                   "A Diffusers or ComfyUI folder, a transformer's file or a hub id; without it, "
                   "the built-in demo model")
      ->type_name("FOLDER|FILE|HUB_ID")
      ->each([](const std::string& name) { require(!name.empty(), "--model needs a name"); });
  add_model_files(command, options.files);
  add_path(command, "-o,--output", options.output,
           ".mp4, .mov, .mkv, .webm, .gif, .png (one a frame) or .y4m");
  command->add_option("--codec", options.codec, "For .mp4, .mov and .mkv")->type_name("h264|hevc");
  command->add_flag("--overwrite", options.request.overwrite,
                    "Replace a different clip of that name, instead of moving it aside");
  command->add_flag("--no-metadata", options.omits_metadata,
                    "Keep the prompt and the settings out of the video");
  add_number<int>(command, "--fps", options.request.fps, "Frames a second");
  add_hardware_options(command, options.hardware);
  const auto store = [&options](const std::string& text) {
    options.hardware.max_memory_bytes = parse_memory(text);
    require(options.hardware.max_memory_bytes.has_value(),
            "--max-vram is \"{}\"; it must be an amount such as 22, 7.5GiB or 900MiB", text);
  };
  command
      ->add_option_function<std::string>(
          "--max-vram", store,
          "The most to take of each card, in GiB unless a unit follows; what is free by default")
      ->type_name("AMOUNT");
  add_json(command, options.json);
}

void require_given_once(const CLI::App& command, std::initializer_list<const char*> flags) {
  for (const char* flag : flags) {
    const std::vector<std::string>& values = command.get_option(flag)->results();
    require(std::ranges::adjacent_find(values, std::not_equal_to()) == values.end(),
            "{} is given more than once, but a run makes one video", flag);
  }
}

std::vector<std::string> arguments_for(const CLI::App& command,
                                       std::initializer_list<const char*> flags) {
  std::vector<std::string> words;
  for (const char* flag : flags) {
    const CLI::Option* option = command.get_option(flag);
    if (option->empty()) continue;
    words.emplace_back(flag);
    if (option->get_expected_min() == 0) continue;
    const std::string& value = option->results().back();
    words.push_back(value.starts_with('-') ? "./" + value : value);  // only a file's name can
  }
  return words;
}

}  // namespace sparsp::cli
