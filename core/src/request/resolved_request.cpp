#include "request/resolved_request.hpp"

#include <fmt/format.h>

#include <cmath>

#include "request/pictures.hpp"
#include "request/presets.hpp"
#include "sparsp/names.hpp"
#include "sparsp/options.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "text/clean_prompt.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

constexpr std::int64_t kMostTokens = 1 << 20;
constexpr std::size_t kLongestPromptBytes = 100'000;

void check_range(const Option& option, const std::string& text) {
  if (option.least == option.most) return;
  const double value = parse_number<double>(text).value_or(0);
  require(value >= option.least && value <= option.most, "{} is {}; it must be {} or more{}",
          option.name, text, option.least,
          std::isinf(option.most) ? "" : fmt::format(", and at most {}", option.most));
}

Request with_defaults(const Request& asked, const Request& defaults) {
  RunSettings settings{.request = asked};
  const RunSettings usual{.request = defaults};
  for (const Option& option : all_options()) {
    if (option.get(settings).empty()) {
      for (const std::string& text : option.get(usual)) option.set(settings, text);
    }
    for (const std::string& text : option.get(settings)) check_range(option, text);
  }
  return settings.request;
}

std::vector<std::string> unknown_words(const std::string& text,
                                       const std::vector<WordGroup>& vocabulary) {
  std::vector<std::string> unknown;
  for (const std::string& word :
       split(replace_matches(lowercase(clean_prompt(text)), "[.,!]", " "), ' ')) {
    const auto holds = [&](const WordGroup& group) {
      return std::ranges::count(group.words, word) > 0;
    };
    if (!word.empty() && std::ranges::none_of(vocabulary, holds) &&
        std::ranges::count(unknown, word) == 0) {
      unknown.push_back(word);
    }
  }
  return unknown;
}

void note_unknown_words(const ModelInfo& model, CompletedRequest& completed) {
  if (model.vocabulary.empty()) return;
  const Request& request = completed.request;
  std::string words = request.prompt + " " + request.negative_prompt;
  if (request.convention == Convention::comfyui)
    words = replace_matches(words, R"((:[\d.]+)?\)|\()", " ");
  const auto unknown = unknown_words(words, model.vocabulary);
  if (unknown.empty()) return;
  std::vector<std::string> known;
  known.reserve(model.vocabulary.size());
  for (const WordGroup& group : model.vocabulary)
    known.push_back(fmt::format("{}: {}", group.name, fmt::join(group.words, ", ")));
  completed.notes.push_back(fmt::format("{} does not know the word{} \"{}\". It knows {}",
                                        model.name, unknown.size() > 1 ? "s" : "",
                                        fmt::join(unknown, "\", \""), fmt::join(known, "; ")));
}

}  // namespace

VideoSize::VideoSize(CompletedRequest& completed, const Request& defaults,
                     const Architecture& model) {
  Request& request = completed.request;
  const Axes stride = model.token_stride();
  const int multiple = model.frame_multiple;
  follow_pictures(defaults, model, completed);
  request = with_defaults(request, defaults);
  const auto settle_side = [&](const char* name, std::optional<int>& side, int step) {
    const int wanted = side.value_or(1);
    const int rounded = std::max(1, (wanted + (step - 1) / 2) / step) * step;
    if (rounded != wanted) {
      completed.notes.push_back(fmt::format("the {} must be a multiple of {}; rounded {} to {}",
                                            name, step, wanted, rounded));
    }
    side = rounded;
    return rounded;
  };
  width = settle_side("width", request.width, stride[2]);
  height = settle_side("height", request.height, stride[1]);
  const int wanted_frames = request.frames.value_or(1);
  const int least = model.least_frames;
  // As each family's pipeline rounds.
  request.frames = frames = least > 1
                                ? least + round_up(std::max(wanted_frames - least, 0), multiple)
                                : wanted_frames / multiple * multiple + 1;
  if (frames != wanted_frames) {
    completed.notes.push_back(fmt::format("the number of frames must be {}k+{}; rounded {} to {}",
                                          multiple, least, wanted_frames, frames));
  }
  require(model.latents.audio_channels == 0 || request.fps == model.defaults.fps,
          "{} makes its sound for {} frames a second, so the rate cannot be {}", model.family,
          model.defaults.fps.value_or(0), request.fps.value_or(0));
  steps = request.steps.value_or(1);
  guidance = request.guidance.value_or(1);
  is_guided = !model.embeds_guidance && guidance > 1;
  grid = {model.latent_frames_of(frames), height / stride[1], width / stride[2]};
  const std::int64_t tokens = std::int64_t{grid[0]} * grid[1] * grid[2];
  require(tokens <= kMostTokens,
          "{}x{} with {} frames makes {} tokens, over the limit of {}; ask for a smaller or "
          "shorter video",
          width, height, frames, tokens, kMostTokens);
}

Workload workload_of(const std::string& name, const TransformerSizes& sizes, int text_tokens,
                     const VideoSize& size, const Request& request) {
  return {.name = name,
          .heads = sizes.heads,
          .head_size = sizes.head_size,
          .layers = sizes.layers,
          .mlp_width = sizes.mlp_width,
          .text_tokens = text_tokens,
          .grid = size.grid,
          .steps = size.steps,
          .is_guided = size.is_guided,
          .sparsity = request.sparsity};
}

ResolvedRequest::ResolvedRequest(const VideoModel& model, const Request& asked)
    : completed{asked, {}},
      size(completed, defaults_for(asked, model.info.defaults, model.architecture),
           model.architecture),
      solver(model.solver),
      shape{size.grid, model.architecture.sizes.heads, model.architecture.sizes.layers,
            size.steps} {
  const Architecture& architecture = model.architecture;
  require(asked.preset == Preset::none ||
              (asked.preset == Preset::distilled && architecture.distilled) ||
              (architecture.predicts_flow && !architecture.embeds_guidance),
          "the preset \"{}\" is for Wan, not for {}", name_of(asked.preset), architecture.family);
  require(!architecture.takes_keyframes || size.guidance == 1, "{} takes no guidance",
          architecture.family);
  settle_sampling(model);
  settle_experts(model, asked);
  require(std::ranges::max(shape.grid) <= architecture.longest_side,
          "{}x{} with {} frames is past the model's {} positions along one axis", size.width,
          size.height, size.frames, architecture.longest_side);

  conditions = settle_conditions(model, shape.grid, completed);
  // A model that does not need an image has no channels for one, so it takes it as tokens.
  if (model.info.image_use == ImageUse::optional && !architecture.takes_keyframes)
    shape.clean_frames = conditions.first ? 1 : 0;
  pattern = make_pattern(completed.request.sparsity, shape);
  completed.request.sparsity = pattern.text;
  tokenize(model);
  if (architecture.takes_keyframes) model.show_pictures(prompts[0], conditions, shape.grid);
  note_unknown_words(model.info, completed);
  completed.files = model.info.files;
  if (const auto mask = sparsity_file(asked.sparsity)) completed.files.push_back({"mask", *mask});
  if (!asked.noise_file.empty()) completed.files.push_back({"noise", asked.noise_file});
}

void ResolvedRequest::settle_sampling(const VideoModel& model) {
  const Request& request = completed.request;
  const std::string& family = model.architecture.family;
  solver.shift = request.shift.value_or(solver.shift);
  solver.sampler = request.sampler.value_or(solver.sampler);
  require((solver.sampler != Sampler::ddim) == model.architecture.predicts_flow,
          "{} cannot be sampled with {}; use {}", family, name_of(solver.sampler),
          model.architecture.predicts_flow ? "unipc, euler or euler-even" : "ddim");
  schedule = NoiseSchedule(solver, request);
}

void ResolvedRequest::settle_experts(const VideoModel& model, const Request& asked) {
  Request& request = completed.request;
  switch_step = size.steps;
  guidances = {size.guidance, size.guidance};
  if (model.experts.size() == 1) {
    request.guidance_2.reset();
    require(!asked.guidance_2, "a second guidance is for a second expert, which {} does not have",
            model.info.name);
    require(!asked.switch_step, "a switch step is for a second expert, which {} does not have",
            model.info.name);
    return;
  }
  // ComfyUI's workflows change by step, and its templates halfway.
  if (!request.switch_step && request.convention == Convention::comfyui)
    request.switch_step = size.steps / 2;
  switch_step = request.switch_step.value_or(
      static_cast<int>(std::ranges::count_if(schedule.timesteps, [&](float timestep) {
        return timestep >= model.expert_boundary * solver.training_steps;
      })));
  require(switch_step <= size.steps, "switch-step is {}, but there are only {} steps", switch_step,
          size.steps);
  if (asked.guidance) request.guidance_2 = asked.guidance_2;
  request.guidance_2 = guidances[1] = request.guidance_2.value_or(size.guidance);
  size.is_guided = size.is_guided || guidances[1] > 1;
}

void ResolvedRequest::tokenize(const VideoModel& model) {
  const Request& request = completed.request;
  for (const auto& [name, text] : {std::pair("prompt", &request.prompt),
                                   std::pair("negative prompt", &request.negative_prompt)}) {
    require(text->size() <= kLongestPromptBytes, "the {} has {} bytes, over the limit of {}", name,
            text->size(), kLongestPromptBytes);
    require(is_valid_utf8(*text), "the {} is not valid UTF-8", name);
    if (prompts.empty() && !has_match(*text, R"(\S)"))
      completed.notes.emplace_back("the prompt is empty");
    if (!prompts.empty() && !size.is_guided) {
      if (!text->empty()) {
        completed.notes.push_back(fmt::format("the negative prompt has no effect {}",
                                              model.architecture.embeds_guidance
                                                  ? "on " + model.architecture.family
                                                  : "unless the guidance is above 1"));
      }
      break;
    }
    const PromptTokens& tokens = prompts.emplace_back(request.convention == Convention::comfyui
                                                          ? model.tokenize_as_comfyui(*text)
                                                          : model.tokenize(*text));
    if (tokens.dropped > 0)
      completed.notes.push_back(
          fmt::format("the model reads {} tokens; the last {} of the {} are left out", tokens.limit,
                      tokens.dropped, name));
  }
}

}  // namespace sparsp
