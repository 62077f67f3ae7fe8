// Makes a video with the built-in demo model: generate-cpp OUTPUT

#include <iostream>
#include <sparsp/pipeline.hpp>
#include <sparsp/video.hpp>

int main(int argc, char** argv) try {
  const sparsp::Model model(sparsp::demo_model());
  sparsp::Pipeline pipeline(model, {.device = "auto"});
  sparsp::VideoWriter video(argc > 1 ? argv[1] : "circle.y4m", {.width = 192, .height = 192});

  sparsp::Callbacks callbacks;
  callbacks.on_progress = [](const sparsp::Progress& progress) {
    if (progress.stage == sparsp::Stage::denoise)
      std::cout << "step " << progress.done << " of " << progress.total << '\n';
  };
  callbacks.on_frame = [&](const sparsp::Frame& frame) { video.write(frame.rgb); };
  pipeline.generate(
      {.prompt = "a red circle moving left", .width = 192, .height = 192, .frames = 17}, callbacks);
  video.finish();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
