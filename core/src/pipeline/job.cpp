#include "pipeline/job.hpp"

#include <cmath>

#include "models/wan/transformer.hpp"
#include "support/require.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

constexpr int kLongestSide = 8192;
constexpr int kMostFrames = 4097;
constexpr int kMostSteps = 1000;
constexpr std::int64_t kMostTokens = 1 << 20;
constexpr std::size_t kLongestPromptBytes = 100'000;

/// Stores the value that will be used in `asked`, and returns it.
template <typename Value>
Value settle(const char* name, std::optional<Value>& asked, const std::optional<Value>& fallback,
             std::type_identity_t<Value> least, std::type_identity_t<Value> most) {
  const Value value = asked.value_or(fallback.value_or(least));
  require(value >= least && value <= most, "{} is {}; it must be from {} to {}", name, value, least,
          most);
  asked = value;
  return value;
}

}  // namespace

VideoSize::VideoSize(CompletedRequest& completed, const Request& defaults, const Axes& stride) {
  Request& request = completed.request;
  const auto settle_side = [&](const char* name, std::optional<int>& side,
                               std::optional<int> fallback, int step) {
    const int wanted = settle(name, side, fallback, 1, kLongestSide);
    const int rounded = std::max(1, (wanted + (step - 1) / 2) / step) * step;
    if (rounded != wanted) {
      completed.notes.push_back(fmt::format("the {} must be a multiple of {}; rounded {} to {}",
                                            name, step, wanted, rounded));
    }
    side = rounded;
    return rounded;
  };
  width = settle_side("width", request.width, defaults.width, stride[2]);
  height = settle_side("height", request.height, defaults.height, stride[1]);
  const int wanted_frames =
      settle("the number of frames", request.frames, defaults.frames, 1, kMostFrames);
  const bool is_whole = (wanted_frames - 1) % stride[0] == 0;
  request.frames = frames = is_whole ? wanted_frames : wanted_frames / stride[0] * stride[0] + 1;
  if (!is_whole) {
    completed.notes.push_back(fmt::format("the number of frames must be {}k+1; rounded {} to {}",
                                          stride[0], wanted_frames, frames));
  }
  steps = settle("the number of steps", request.steps, defaults.steps, 1, kMostSteps);
  guidance = settle("the guidance", request.guidance, defaults.guidance, 0, 100);
  grid = {(frames - 1) / stride[0] + 1, height / stride[1], width / stride[2]};
  const std::int64_t tokens = std::int64_t{grid[0]} * grid[1] * grid[2];
  require(tokens <= kMostTokens,
          "{}x{} with {} frames makes {} tokens, over the limit of {}; ask for a smaller or "
          "shorter video",
          width, height, frames, tokens, kMostTokens);
}

Job::Job(const wan::Model& model, const Request& defaults, const Request& asked)
    : completed{asked, {}},
      size(completed, defaults, model.token_stride()),
      solver(model.solver),
      shape{size.grid, model.transformer.heads, model.transformer.layers, size.steps} {
  Request& request = completed.request;
  settle("the frame rate", request.fps, defaults.fps, 1, 240);
  solver.shift = settle("the shift", request.shift, defaults.shift, 0.01, 100);
  request.sampler = solver.sampler = request.sampler.value_or(solver.sampler);
  require(std::ranges::max(shape.grid) <= model.transformer.longest_side,
          "{}x{} with {} frames is past the model's {} positions along one axis", size.width,
          size.height, size.frames, model.transformer.longest_side);
  pattern = make_pattern(request.sparsity, shape);

  for (const auto& [name, text] : {std::pair("prompt", &request.prompt),
                                   std::pair("negative prompt", &request.negative_prompt)}) {
    require(text->size() <= kLongestPromptBytes, "the {} has {} bytes, over the limit of {}", name,
            text->size(), kLongestPromptBytes);
    require(is_valid_utf8(*text), "the {} is not valid UTF-8", name);
    if (!prompts.empty() && !size.is_guided()) {
      if (!text->empty())
        completed.notes.emplace_back(
            "the negative prompt has no effect unless the guidance is above 1");
      break;
    }
    auto [ids, dropped] = model.tokenize(*text);
    if (dropped > 0) {
      completed.notes.push_back(
          fmt::format("the model reads {} tokens; the last {} of the {} are left out",
                      wan::kTextRows, dropped, name));
    }
    prompts.push_back(std::move(ids));
  }
}

}  // namespace sparsp
