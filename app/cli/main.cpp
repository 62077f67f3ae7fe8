#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>

#include "commands.hpp"
#include "console.hpp"
#include "sparsp/names.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp::cli {
namespace {

enum ExitStatus : std::uint8_t { kDone = 0, kFailed = 1, kBadRequest = 2, kInterrupted = 130 };

/// Stricter than CLI11's own, which reads 010 as 8 and lets a negative seed wrap around.
template <typename Number, typename Target>
CLI::Option* add_number(CLI::App* command, const std::string& flag, Target& target,
                        const std::string& help) {
  const auto store = [&target, flag](const std::string& text) {
    const auto value = parse_number<Number>(text);
    const std::string kind =
        std::is_unsigned_v<Number> ? "a whole number from 0 up" : "a whole number";
    if (!value)
      reject("{} is \"{}\"; it must be {}", flag, text,
             std::is_integral_v<Number> ? kind : "a number");
    const Number number = *value;
    target = number;
  };
  return command->add_option_function<std::string>(flag, store, help)
      ->type_name(std::is_integral_v<Number> ? "N" : "X");
}

template <typename Value, typename Target>
void add_choice(CLI::App* command, const std::string& flag, Target& target,
                const std::string& help) {
  std::string choices;
  for (const auto& entry : names_like(Value()))
    choices += (choices.empty() ? "" : "|") + entry.first;
  const auto store = [&target, flag, choices](const std::string& text) {
    const std::optional<Value> value = value_named<Value>(text);
    if (!value) reject("{} is \"{}\"; it must be one of {}", flag, text, choices);
    const Value chosen = *value;
    target = chosen;
  };
  command->add_option_function<std::string>(flag, store, help)->type_name(choices);
}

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

/// "FILE", "FILE:STRENGTH" or "FILE:HIGH,LOW". A file's own name may have a colon too.
Lora parse_lora(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  std::error_code error;
  if (colon == std::string::npos || std::filesystem::exists(text, error)) return {text};
  const std::vector<std::string> strengths = split(text.substr(colon + 1), ',');
  const auto strength = [&](std::size_t index) {
    const auto value =
        index < strengths.size() ? parse_number<double>(strengths[index]) : std::nullopt;
    if (!value || strengths.size() > 2)
      reject(
          "--lora is \"{}\", which is no file; a strength goes after a colon, as in FILE:0.8 or "
          "FILE:1,0.5",
          text);
    return *value;
  };
  return {text.substr(0, colon), strength(0),
          strengths.size() > 1 ? std::optional(strength(1)) : std::nullopt};
}

void add_model_files(CLI::App* command, ModelFiles& files) {
  add_path(command, "--model-2", files.second_expert, "The expert for low noise");
  add_path(command, "--vae", files.vae, "Instead of the model's own, or the one beside it");
  add_path(command, "--text-encoder", files.text_encoder, "Likewise");
  add_path(command, "--tokenizer", files.tokenizer, "Likewise");
  add_path(command, "--image-encoder", files.image_encoder,
           "Likewise; CLIP, for Wan2.1 image-to-video");
  const auto store = [&files](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) files.loras.push_back(parse_lora(text));
  };
  command
      ->add_option_function<std::vector<std::string>>(
          "--lora", store, "May come several times; a second strength is the low-noise expert's")
      ->type_name("FILE[:STRENGTH[,STRENGTH]]")
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void add_generate(CLI::App& app, GenerateOptions& options) {
  CLI::App* command = app.add_subcommand("generate", "Make a video from a prompt");
  Request& request = options.request;
  command
      ->add_option("--model", options.model,
                   "A Diffusers or ComfyUI folder, a transformer's file or a hub id; without it, "
                   "the built-in demo model")
      ->type_name("FOLDER|FILE|HUB_ID");
  add_model_files(command, options.files);
  CLI::Option* prompt = command->add_option("--prompt", request.prompt, "What the video shows");
  add_path(command, "--prompt-file", options.prompt_file, "Read the prompt from a UTF-8 file")
      ->excludes(prompt);
  command->add_option("--negative-prompt", request.negative_prompt, "What the video should avoid");
  add_path(command, "--image", options.image, "The first frame, as PNG, JPEG or WebP");
  add_path(command, "-o,--output", options.output,
           ".mp4, .mov, .mkv, .webm, .gif, .png (one a frame) or .y4m");
  command->add_option("--codec", options.codec, "For .mp4, .mov and .mkv")->type_name("h264|hevc");
  add_size_options(command, request);
  add_number<double>(command, "--guidance-2", request.guidance_2, "That of the low-noise expert");
  add_choice<Preset>(command, "--preset", request.preset,
                     "distilled: four steps without guidance, for LoRAs such as Lightning");
  add_number<int>(command, "--fps", request.fps, "Frames a second");
  add_number<std::uint64_t>(command, "--seed", request.seed,
                            "Picks the noise, as in PyTorch; 0 by default");
  add_choice<Sampler>(command, "--sampler", request.sampler, "The model's own by default");
  add_number<double>(command, "--shift", request.shift, "Higher spends more steps on strong noise");
  add_hardware_options(command, options.hardware);
  add_choice<Strategy>(command, "--strategy", request.strategy,
                       "How attention is shared among the ranks");
  add_choice<WireFormat>(command, "--wire", request.wire,
                         "How keys and values travel; fp8 is smaller and less exact");
  add_choice<QkFormat>(command, "--qk", request.qk,
                       "How queries and keys are multiplied; int8 is faster and less exact");
  add_path(command, "--noise", request.noise_file,
           "Start from these latents instead of the seed's");
  add_path(command, "--save-latents", request.latents_file, "Also write the final latents");
  add_path(command, "--report", options.report, "Write traffic, density, times and memory as JSON");
  add_path(command, "--record", options.recording, "Write the time of every kernel and transfer");
  command->add_flag("--dry-run", options.dry_run, "Check everything, say what would run, and stop");
  add_json(command, options.json);
  command->callback([&options, prompt] {
    require(prompt->count() > 0 || !options.prompt_file.empty(),
            "say what the video shows with --prompt");
    require(options.dry_run || !options.output.empty(),
            "name the video to write with -o, as in -o video.mp4");
    generate(options);
  });
}

void add_plan(CLI::App& app, PlanOptions& options) {
  CLI::App* command = app.add_subcommand(
      "plan", "Compare the strategies' traffic and predicted time, without a GPU");
  CLI::Option* mask =
      add_path(command, "--mask", options.mask, "Plan one attention layer under this .npy mask");
  add_number<int>(command, "--heads", options.heads, "The heads that share a one-head mask")
      ->needs(mask);
  add_number<int>(command, "--text-blocks", options.shape.text_blocks,
                  "The mask's last N blocks are text")
      ->needs(mask);
  add_number<int>(command, "--block-size", options.shape.block_size,
                  "Tokens in each of the mask's blocks; 128 by default")
      ->needs(mask);
  command
      ->add_option("--model,--shape", options.model,
                   "A Diffusers folder (configs suffice) or a name such as wan-14b-720p")
      ->type_name("FOLDER|NAME")
      ->excludes(mask);
  add_size_options(command, options.request);
  add_number<int>(command, "--step", options.step, "Consider this step alone, counted from 0");
  for (const char* flag :
       {"--width", "--height", "--frames", "--steps", "--guidance", "--sparsity", "--step"}) {
    command->get_option(flag)->excludes(mask);
  }
  add_number<int>(command, "--ranks", options.ranks, "1 to 64");
  CLI::Option* gpus =
      command->add_option("--gpus", options.gpus, "The cards, as in 5090,3090; 4090s by default")
          ->type_name("LIST");
  add_path(command, "--topology", options.topology, "Speeds and link rates as JSON")
      ->excludes(gpus);
  add_choice<Strategy>(command, "--strategy", options.strategy, "Show this one alone");
  add_json(command, options.json);
  command->callback([&options] { plan(options); });
}

void add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* command =
      app.add_subcommand("bench", "Measure speed at real model sizes, on random data");
  command->add_option("kind", options.kind, "What to measure")
      ->required()
      ->type_name("kernel|transfer|attention|step|decode");
  command->add_option("--shape", options.shape, "A model and video size, such as wan-14b-720p")
      ->type_name("NAME");
  CLI::Option* mask = add_path(command, "--mask", options.mask,
                               "A .npy mask, which also sets the number of tokens");
  add_number<double>(command, "--density", options.density,
                     "The share of blocks that a random mask keeps")
      ->excludes(mask);
  add_size_options(command, options.request);
  add_number<int>(command, "--layers", options.layers, "For step: run only this many layers");
  add_path(command, "--record", options.recording, "For step: save the trace of one pass");
  add_choice<WireFormat>(command, "--wire", options.request.wire, "How keys and values travel");
  add_choice<QkFormat>(command, "--qk", options.request.qk, "How queries and keys are multiplied");
  command->add_flag("--alone", options.skips_rivals, "For step: time auto, and nothing beside it");
  add_hardware_options(command, options.hardware);
  add_json(command, options.json);
  command->callback([&options] { bench(options); });
}

void add_inspect(CLI::App& app, InspectOptions& options) {
  CLI::App* command =
      app.add_subcommand("inspect", "Describe a model, a file of weights, a video or a recording");
  command->add_option("path,--model", options.model, "Without it, the built-in demo model")
      ->type_name("PATH");
  add_model_files(command, options.files);
  add_path(command, "--perfetto", options.trace, "Export a recording as a JSON trace");
  add_json(command, options.json);
  command->callback([&options] { inspect(options); });
}

int run(int argc, char** argv) {
  CLI::App app("SparSP generates video with block-sparse attention on one or more GPUs.", "sparsp");
  app.set_version_flag("--version", "sparsp " SPARSP_VERSION);
  app.option_defaults()->take_last();
  app.require_subcommand(0, 1);
  bool quiet = false;
  GenerateOptions generate_options;
  PlanOptions plan_options;
  BenchOptions bench_options;
  add_generate(app, generate_options);
  add_plan(app, plan_options);
  add_bench(app, bench_options);

  InspectOptions inspect_options;
  add_inspect(app, inspect_options);
  Hardware hardware;
  bool json = false;
  CLI::App* listing =
      app.add_subcommand("devices", "List the cards, and measure the links between them");
  add_placement_options(listing, hardware);
  add_json(listing, json);
  listing->callback([&] { list_devices(hardware, json); });
  std::string id;
  CLI::App* pulling = app.add_subcommand(
      "pull", "Download a model from the Hugging Face hub, and print where it is");
  pulling->add_option("id", id, "A repository, or one file in it")
      ->required()
      ->type_name("ORG/NAME[/FILE][@REVISION]");
  add_json(pulling, json);
  pulling->callback([&] { pull_model(id, json); });
  for (CLI::App* command : app.get_subcommands({})) {
    command->add_flag("-q,--quiet", quiet, "Print only warnings and errors")
        ->each([](const std::string&) { be_quiet(); });
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    const auto used = app.get_subcommands();
    const std::vector<std::string> unknown = app.remaining(true);
    reject("{}; see sparsp {}--help",
           unknown.empty() ? error.what() : "unknown argument \"" + unknown[0] + "\"",
           used.empty() ? "" : used[0]->get_name() + " ");
  }
  require(!app.get_subcommands().empty(),
          "name a command, as in sparsp generate; see sparsp --help");
  return kDone;
}

}  // namespace
}  // namespace sparsp::cli

int main(int argc, char** argv) {
  using namespace sparsp::cli;
  // CUDA otherwise folds the streams of several slices into eight queues, where they block each
  // other.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there are no threads yet
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  // Past a file size limit, a write should fail and be cleaned up rather than end the program.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return run(argc, argv);
  } catch (const sparsp::InvalidArgument& error) {
    log_error(error.what());
    return kBadRequest;
  } catch (const sparsp::Cancelled&) {
    log_error("interrupted");
    return kInterrupted;
  } catch (const std::bad_alloc&) {
    log_error("the computer is out of memory; ask for a smaller or shorter video");
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  // CUDA's own cleaning up at exit would wait for ever on a stuck card.
  std::fflush(nullptr);
  std::_Exit(kFailed);
}
