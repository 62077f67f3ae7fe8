#include <nlohmann/json.hpp>

#include "announcements.hpp"
#include "documents.hpp"
#include "platform/file_names.hpp"
#include "platform/interrupts.hpp"
#include "progress_bar.hpp"
#include "support/require.hpp"

namespace sparsp::cli {

void decode(const std::filesystem::path& latents, VideoOptions options) {
  const Stopwatch stopwatch;
  require(!options.model.empty(),
          "{} does not say where its model is, and the wrong VAE would spoil the video; name the "
          "model with --model",
          latents.string());
  // The LoRAs have done their work, so they may have gone.
  const std::vector<Lora> loras = options.files.loras;
  std::erase_if(options.files.loras, [](const Lora& lora) {
    std::error_code error;
    return !exists(lora.file, error);
  });
  const Model model = open_model(options);
  ModelInfo info = model.info();
  if (info.loras.size() < loras.size()) info.loras = loras;
  Request request = model.request_for(latents);
  require(info.sample_rate == 0 || !options.request.fps || options.request.fps == request.fps,
          "another frame rate would put the sound out of step");
  if (options.request.fps) request.fps = options.request.fps;
  CompletedRequest completed{.request = request, .files = Job{options}.inputs()};
  completed.files.insert(completed.files.end(), info.files.begin(), info.files.end());
  completed.files.push_back({"latents", latents});
  options.request.checkpoint_file.clear();
  make_folders_for({options.output});
  Pipeline pipeline(model, options.hardware);
  const Document description = describe_request(info, request, pipeline.precision());
  ClipWriter video(options, model, completed, to_text(description));
  catch_interrupts();
  Document document{{"version", 1}, {"request", description}, {"output", options.output}};
  const auto on_plan = [&](const MemoryPlan& plan) {
    announce_files(info, "vae");
    announce(plan);
    video.follow(plan);
    document["memory_plan"] = describe_memory(plan);
  };
  {
    ProgressBar bar;
    Callbacks callbacks{.on_progress = [&](const Progress& progress) { bar.update(progress); },
                        .should_cancel = is_interrupted,
                        .on_plan = on_plan,
                        .on_warning = log_warning};
    video.receive(callbacks);
    pipeline.decode(latents, callbacks);
  }
  if (const auto warning = video.finish()) log_warning(*warning);
  document["encoder"] = video.encoder();
  document["warnings"] = logged_warnings();
  announce_done(options.output, stopwatch);
  if (options.json) print_json(document);
}

}  // namespace sparsp::cli
