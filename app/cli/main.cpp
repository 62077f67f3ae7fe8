#include <csignal>
#include <cstdlib>

#include "checkpoints.hpp"
#include "console.hpp"
#include "manual.hpp"
#include "options.hpp"

namespace sparsp::cli {
namespace {

enum ExitStatus : std::uint8_t { kDone = 0, kFailed = 1, kBadRequest = 2, kInterrupted = 130 };

void run_generate(const CLI::App& command, const std::filesystem::path& checkpoint,
                  GenerateOptions& options) {
  std::vector<std::string> unstored{"--fps", "--json", "--quiet"};
  for (const Option& option : all_options()) {
    if (option.effect == Option::Effect::none &&
        option.commands.find("decode") != std::string::npos)
      unstored.push_back(option.name == "output" ? "-o" : "--" + option.name);
  }
  options.video_arguments = arguments_for(command, unstored);
  options.other_arguments = arguments_for(command, {"--save-latents", "--report", "--record"});
  const OptionValues given = given_options(command, {"from", "jobs", "prompt-file"});
  RunSettings base{.request = {.checkpoint_file = checkpoint}};
  if (std::error_code error; exists(checkpoint, error)) {
    options.has_saved_run = take_saved_run(checkpoint, base);
    require(options.has_saved_run, "{} is not a checkpoint of SparSP's", checkpoint.string());
    require(!base.model.empty() || given.contains("model"),
            "{} does not say where its model is; name it with --model", checkpoint.string());
  }
  require(checkpoint.empty() || options.has_saved_run || given.contains("prompt") ||
              given.contains("prompt-file"),
          "cannot resume from {}: there is no such file", checkpoint.string());
  std::vector<Job> jobs;
  naming_flags([&] { jobs = list_jobs(given, base); });
  if (jobs.size() > 1 || given.contains("jobs")) {
    require(checkpoint.empty(), "--resume is for one video; a batch goes on when you run it again");
    generate_batch(jobs, options);
    return;
  }
  require(options.dry_run || !result_file(jobs[0]).empty(),
          "name the video to write with -o, as in -o video.mp4");
  if (!given.contains("extend") && !jobs[0].extend.empty())
    options.video_arguments.insert(options.video_arguments.end(),
                                   {"--extend", absolute(jobs[0].extend)});
  generate(jobs[0], options);
}

void add_generate(CLI::App& app, std::filesystem::path& checkpoint, GenerateOptions& options) {
  CLI::App* command =
      app.add_subcommand("generate", "Make a video from a prompt, or a batch of them");
  add_path(command, "--resume", checkpoint,
           "Go on from this checkpoint, with its model and settings");
  command->add_option("--from", "Make this video again; other options change it")
      ->type_name("FILE");
  command->add_option("--jobs", "A batch in JSON: an object of options for each video")
      ->type_name("FILE");
  add_table_options(command, nullptr);
  command->get_option("--image")->allow_extra_args();  // for the shell's *.png
  command
      ->add_option("--prompt-file",
                   "Read the prompt from a UTF-8 file, or with - from standard input")
      ->type_name("FILE")
      ->excludes(command->get_option("--prompt"));
  add_json(command, options.json);
  add_path(command, "--report", options.report, "Write traffic, density, times and memory as JSON");
  add_path(command, "--record", options.recording, "Write the time of every kernel and transfer");
  command->add_flag("--dry-run", options.dry_run,
                    "Check everything, predict the memory and the time, and stop");
  command->callback([&, command] { run_generate(*command, checkpoint, options); });
}

void add_decode(CLI::App& app, std::filesystem::path& latents, VideoOptions& options) {
  CLI::App* command = app.add_subcommand("decode", "Turn saved latents into a video");
  add_path(command, "latents", latents,
           "From --save-latents or Diffusers, or a finished checkpoint")
      ->required()
      ->each([&options](const std::string& file) { take_saved_run(file, options); });
  add_table_options(command, &options);
  add_json(command, options.json);
  command->callback([&, command] {
    require_one_output(*command);
    require(!options.output.empty(), "name the video to write with -o, as in -o video.mp4");
    decode(latents, options);
  });
}

void add_plan(CLI::App& app, PlanOptions& options) {
  CLI::App* command = app.add_subcommand(
      "plan", "Predict a clip's time and memory on any cards, and compare the strategies");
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
  add_path(command, "--model,--shape", options.model,
           "As for generate, or a folder of configs, or a name such as wan-14b-720p")
      ->type_name("MODEL|NAME")
      ->excludes(mask);
  add_table_options(command, &options);
  add_number<int>(command, "--step", options.step, "Consider this step alone, counted from 0");
  for (const char* flag : {"--width", "--height", "--frames", "--steps", "--guidance", "--speed",
                           "--sparsity", "--step", "--preset", "--image", "--lora", "--max-vram"}) {
    command->get_option(flag)->excludes(mask);
  }
  add_number<int>(command, "--ranks", options.ranks, "1 to 64");
  CLI::Option* gpus =
      command
          ->add_option("--gpus", options.gpus,
                       "The cards and their slots, as in 4090:x16,3090:gen3x4; 4090s by default")
          ->type_name("LIST");
  add_path(command, "--topology", options.topology, "Speeds and link rates as JSON")
      ->excludes(gpus);
  const Option& strategy = *find_option("strategy");
  const auto show_alone = [&](const std::string& name) {
    strategy.set(options, name);
    options.strategy = options.request.strategy;
  };
  command->add_option_function<std::string>("--strategy", show_alone, "Show this one alone")
      ->type_name(strategy.value_name);
  add_json(command, options.json);
  command->callback([&options] { plan(options); });
}

void add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* command =
      app.add_subcommand("bench", "Measure speed at real model sizes, on random data");
  command->add_option("kind", options.kind, "What to measure")
      ->required()
      ->type_name("kernel|transfer|attention|routing|step|decode");
  command->add_option("--shape", options.shape, "A model and video size, such as wan-14b-720p")
      ->type_name("NAME");
  CLI::Option* mask = add_path(command, "--mask", options.mask,
                               "A .npy mask, which also sets the number of tokens");
  add_number<double>(command, "--density", options.density,
                     "The share of blocks that a random mask keeps")
      ->excludes(mask);
  options.request.sparsity = "top-k:keep=0.25,dense-layers=0";
  add_table_options(command, &options);
  add_number<int>(command, "--layers", options.layers, "For step: run only this many layers");
  add_path(command, "--record", options.recording, "For step: save the trace of one pass");
  command->add_flag("--alone", options.skips_rivals,
                    "For step: time auto only beside overlapped Ulysses, and with no transfers");

  add_json(command, options.json);
  command->callback([&options] { bench(options); });
}

void add_inspect(CLI::App& app, InspectOptions& options) {
  CLI::App* command =
      app.add_subcommand("inspect", "Describe a model, a file of weights, a video or a recording");
  add_path(command, "path,--model", options.model, "Without it, the built-in demo model")
      ->type_name("PATH");
  add_table_options(command, &options);
  add_path(command, "--perfetto", options.trace, "Export a recording as a JSON trace");
  add_json(command, options.json);
  command->callback([&options] { inspect(options); });
}

void add_compare(CLI::App& app, CompareOptions& options) {
  CLI::App* command =
      app.add_subcommand("compare", "Measure how far two videos differ, and say what made them so");
  add_path(command, "a", options.a, "A video")->required();
  add_path(command, "b", options.b, "Another, of the same size and length")->required();
  add_path(command, "-o,--output", options.output, "Write the two side by side, as a video");
  add_table_options(command, &options);
  add_json(command, options.json);
  command->callback([&options, command] {
    require_one_output(*command);
    compare(options);
  });
}

/// Also runs the command.
void parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
  } catch (const std::exception&) {
    for (const CLI::App* command : app.get_subcommands()) {
      const CLI::Option* json = command->get_option_no_throw("--json");
      if (json != nullptr && !json->empty()) print_errors_as_json();
    }
    throw;
  }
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
  std::filesystem::path checkpoint;
  add_generate(app, checkpoint, generate_options);
  std::filesystem::path latents;
  VideoOptions decode_options;
  add_decode(app, latents, decode_options);
  CompareOptions compare_options;
  add_compare(app, compare_options);
  add_plan(app, plan_options);
  add_bench(app, bench_options);

  InspectOptions inspect_options;
  add_inspect(app, inspect_options);
  RunSettings placement;
  bool json = false;
  CLI::App* listing =
      app.add_subcommand("devices", "List the cards, and measure the links between them");
  add_table_options(listing, &placement);
  add_json(listing, json);
  listing->callback([&] { list_devices(placement.hardware, json); });
  CLI::App* doctor =
      app.add_subcommand("doctor", "Check and time the cards, and print a report for a bug");
  add_table_options(doctor, &placement);
  add_json(doctor, json);
  doctor->callback([&] { examine(placement.hardware, json); });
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
  // For packagers and the manual, so that none can fall behind the options.
  app.add_subcommand("options-page")->group("")->callback([&] { print_options_page(app); });
  app.add_subcommand("man-page")->group("")->callback([&] { print_man_page(app); });
  app.add_subcommand("bash-completion")->group("")->callback([&] { print_bash_completion(app); });

  try {
    parse(app, argc, argv);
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

/// Says what the exception that is being handled means.
ExitStatus report_failure(const std::string& advice = {}) {
  const auto log = [&](std::string_view message, ExitStatus status) {
    end_with_error(fmt::format("{}{}{}", message, advice.empty() ? "" : "; ", advice), status);
    return status;
  };
  try {
    throw;
  } catch (const Resumable& resumable) {
    try {
      resumable.rethrow_nested();
    } catch (const std::exception&) {
      return report_failure(resumable.what());
    }
  } catch (const InvalidArgument& error) {
    return log(error.what(), kBadRequest);
  } catch (const Cancelled&) {
    return log("interrupted", kInterrupted);
  } catch (const std::bad_alloc&) {
    return log(
        "the computer is out of memory; close other programs, or ask for a smaller or shorter "
        "video",
        kFailed);
  } catch (const std::exception& error) {
    return log(error.what(), kFailed);
  }
}

}  // namespace
}  // namespace sparsp::cli

// NOLINTNEXTLINE(bugprone-exception-escape): from a branch of the JSON library that nothing takes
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
  } catch (const std::exception&) {
    if (const ExitStatus status = report_failure(); status != kFailed) return status;
  }
  // CUDA's own cleaning up at exit would wait for ever on a stuck card.
  std::fflush(nullptr);
  std::_Exit(kFailed);
}
