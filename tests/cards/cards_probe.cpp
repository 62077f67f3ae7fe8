// Runs on one card that is shown as several, and prints the plan and the report as JSON:
//   sparsp-cards-probe CARDS BYTES_OF_THE_LAST [OPTION=VALUE...]
// With "plant=pointer", "stream" or "event", it uses one on the wrong card instead.

#include <fmt/core.h>

#include "device/open_devices.hpp"
#include "kernels/cuda/driver.hpp"
#include "sparsp/options.hpp"
#include "sparsp/pipeline.hpp"
#include "tests/cards/wrapped_cuda.hpp"

namespace sparsp::testing {
namespace {

void plant(const std::string& mistake) {
  const OpenDevices devices = open_devices("cuda", {});
  Device& first = *devices.ranks[0];
  Device& second = *devices.ranks[1];
  first.make_current();
  const Tensor values = first.zeros(DType::f32, 1, 8);
  const auto event = first.make_event();
  second.make_current();
  if (mistake == "pointer") second.clear(values.data, values.bytes());
  if (mistake == "event") second.record(*event, Lane::compute);
  if (mistake == "stream")
    first.kernels().elementwise({kernels::Operation::copy, values, {}, values});
}

void generate_on_shown_cards(RunSettings settings) {
  constexpr int kSide = 64;
  const Model model(settings.model.empty() ? SPARSP_DEMO_MODEL : settings.model);
  if (model.info().image_use == ImageUse::required)
    settings.request.image = std::make_shared<Image>(
        Image{kSide, kSide, std::vector<std::uint8_t>(std::size_t{3} * kSide * kSide, 200)});
  const auto get_context = SPARSP_DRIVER_FUNCTION(cuCtxGetCurrent);
  MemoryPlan plan;
  std::uint64_t brightness = 0;
  const auto on_frame = [&](const Frame& frame) {
    for (const std::uint8_t value : frame.rgb) brightness += value;
  };
  const Report report =
      Pipeline(model, settings.hardware)
          .generate(settings.request, {.on_frame = on_frame,
                                       .on_plan = [&](const MemoryPlan& made) { plan = made; }});
  CUcontext context = nullptr;
  get_context(&context);
  fmt::print(
      R"({{"leaves_a_context": {}, "brightness": {}, "denoise_bytes": {}, "library_bytes": {}, "streamed_bytes": {}, "report": {}}})",
      context != nullptr, brightness, plan.cards.back().denoise_bytes,
      plan.cards.back().library_bytes, plan.cards.back().streamed_bytes, report_as_json(report));
}

}  // namespace
}  // namespace sparsp::testing

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  sparsp::testing::show_cards(std::stoi(words.at(0)), std::stoull(words.at(1)));
  sparsp::RunSettings settings;
  for (const std::string& word : std::span(words).subspan(2)) {
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(name.size() + 1);
    if (name == "plant") {
      sparsp::testing::plant(value);
      return 0;
    }
    sparsp::find_option(name)->set(settings, value);
  }
  sparsp::testing::generate_on_shown_cards(settings);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
