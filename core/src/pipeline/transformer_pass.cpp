#include "sparsp/transformer_pass.hpp"

#include "memory/memory_planner.hpp"
#include "models/bare_transformer.hpp"
#include "request/presets.hpp"
#include "support/bytes.hpp"
#include "support/require.hpp"
#include "weights/safetensors.hpp"

namespace sparsp {
namespace {

WeightSet weights_from(const WeightSource& source, const std::string& origin) {
  require(source.file.empty() != source.tensors.empty(), "{} needs either a file or tensors",
          origin);
  if (!source.file.empty()) return WeightSet(source.file);
  std::map<std::string, StoredTensor> tensors;
  for (const auto& [name, type, shape, bytes] : source.tensors) {
    const std::optional<std::int64_t> count = checked_element_count(shape);
    require(element_bytes(type) > 0, "tensor \"{}\" of {} has the unknown type {}", name, origin,
            type);
    require(count && *count * element_bytes(type) == bytes.size(),
            "tensor \"{}\" of {} cannot have {} bytes in the shape {}", name, origin, bytes.size(),
            describe(shape));
    tensors[name] = {type, shape, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
  }
  return {origin, tensors};
}

std::unique_ptr<BareTransformer> open_adapted(const WeightSource& transformer,
                                              std::span<const WeightSource> loras) {
  auto model =
      BareTransformer::open(weights_from(transformer, "the transformer"), transformer.config);
  for (std::size_t i = 0; i < loras.size(); ++i)
    model->add_lora(weights_from(loras[i], fmt::format("LoRA {}", i + 1)),
                    {.strength = loras[i].strength});
  return model;
}

/// One of a batch, on the host.
struct PassItem {
  Latents latents;
  std::vector<float> timesteps;  ///< Each once.
  std::vector<int> of_frame;     ///< Into those.
  Conditioning prompt;
};

/// What a ClipPass is made for, but for its prompts.
struct PassForm {
  Axes grid{};
  int steps = 0;
  std::vector<int> timestep_of_frame;
  int clean_frames = 0;
  bool runs_pairs = false;

  bool operator==(const PassForm&) const = default;
};

/// One of a batch in the caller's tensors. Those on a card pass through pinned memory.
struct CallerTensors {
  /// It lasts until the next call.
  [[nodiscard]] std::span<const float> read(const float* all, std::size_t size) const {
    if (size == 0) return {};
    if (given.card < 0) return {all + index * size, size};
    copy_on_stream(room_for(size).data(), all + index * size, size * sizeof(float), given.card,
                   given.stream);
    return room_for(size);
  }

  void write(float* all, std::size_t size, const auto& fill) const {
    if (size == 0) return;
    float* const place = all + index * size;
    fill(given.card < 0 ? std::span(place, size) : room_for(size));
    if (given.card >= 0)
      copy_on_stream(place, staging.data(), size * sizeof(float), given.card, given.stream);
  }

  [[nodiscard]] std::span<float> room_for(std::size_t size) const {
    if (staging.size() < size * sizeof(float)) {
      device.make_current();
      staging = device.allocate_pinned(size * sizeof(float));
    }
    return {staging.as<float>(), size};
  }

  const PassTensors& given;
  int index;
  Device& device;
  Buffer& staging;
};

void fetch_sound_and_keyframes(const CallerTensors& caller, PassItem& item) {
  const PassTensors& given = caller.given;
  std::ranges::copy(caller.read(given.audio, item.latents.audio().size()),
                    item.latents.audio().begin());
  item.timesteps.push_back(given.audio_timestep);
  if (given.shows_picture != nullptr)
    item.prompt.shows_picture.assign(given.shows_picture, given.shows_picture + given.text_tokens);
  for (const auto& [values, is_last] :
       {std::pair(given.first_keyframe, false), {given.last_keyframe, true}}) {
    if (values == nullptr) continue;
    Latents frame = item.latents.first_frame();
    frame.assign_planes(caller.read(values, frame.values().size()));
    item.prompt.keyframes.push_back({frame, is_last});
  }
}

}  // namespace

struct TransformerPass::State : Runtime {
  State(std::unique_ptr<BareTransformer> checked, const RunSettings& settings)
      : Runtime(settings.hardware),
        model(std::move(checked)),
        asked{.sparsity = settings.request.sparsity,
              .strategy = settings.request.strategy,
              .speed = settings.request.speed},
        weights(*model, *this) {
    const Architecture& sizes = model->architecture;
    require(!cluster, "a transformer pass runs in one process");
    arithmetic.is_int8 = sizes.sizes.runs_in_int8(
        precision_for(asked.speed, settings.hardware.precision), *devices.whole);
    info = {sizes.input_channels, sizes.latents.channels,       sizes.sizes.text_width,
            sizes.image_width,    sizes.latents.audio_channels, model->info.warnings};
  }

  void check(const PassTensors& given) const {
    static constexpr int kMost = 4096;
    const auto within = [](const char* name, int value, int least) {
      require(value >= least && value <= kMost, "a pass takes {} to {} {}, not {}", least, kMost,
              name, value);
    };
    within("of a batch", given.batch, 1);
    within("frames", given.frames, 1);
    within("rows", given.rows, 2);
    within("columns", given.columns, 2);
    within("text tokens", given.text_tokens, 1);
    within("image tokens", given.image_tokens, 0);
    require(given.rows % 2 == 0 && given.columns % 2 == 0,
            "the latents have {} rows and {} columns; both must be even", given.rows,
            given.columns);
    require((given.image_tokens > 0) == (info.image_width > 0), "this transformer {} image states",
            info.image_width > 0 ? "needs" : "takes no");
    require(given.step >= 0 && given.step < given.steps, "step {} is not one of {} steps",
            given.step, given.steps);
    require(given.latents != nullptr && given.timesteps != nullptr && given.text != nullptr &&
                given.prediction != nullptr && (given.image != nullptr || given.image_tokens == 0),
            "a tensor of the pass is a null pointer");
    const Axes grid{given.frames, given.rows / 2, given.columns / 2};
    if (!pass || grid != form.grid) std::ignore = resolve({grid, given.steps}, 1);
    check_sound(given, model->architecture.audio_steps(grid));
  }

  void check_sound(const PassTensors& given, int steps) const {
    if (info.audio_channels == 0) {
      require(given.audio == nullptr && given.first_keyframe == nullptr &&
                  given.last_keyframe == nullptr,
              "this transformer takes neither audio nor keyframes");
      return;
    }
    require(given.audio != nullptr && given.audio_prediction != nullptr,
            "this transformer needs audio");
    require(given.audio_steps == steps, "the audio of {} latent frames has {} steps, not {}",
            given.frames, steps, given.audio_steps);
    require(std::isfinite(given.audio_timestep), "the audio's timestep is {}",
            given.audio_timestep);
    require(given.batch == 1 && std::count(given.timesteps, given.timesteps + given.frames,
                                           given.timesteps[0]) == given.frames,
            "this transformer takes a batch of one, and one timestep for all frames");
  }

  [[nodiscard]] ResolvedRequest resolve(const PassForm& wanted, int prompts) const {
    const Axes stride = model->architecture.token_stride();
    Request request = asked;
    request.frames = std::max(1, model->architecture.frames_of(wanted.grid[0]));
    request.height = wanted.grid[1] * stride[1];
    request.width = wanted.grid[2] * stride[2];
    request.steps = wanted.steps;
    request.guidance = prompts;
    ResolvedRequest resolved(*model, request);
    require(resolved.shape.grid == wanted.grid, "{} does not take {} latent frames",
            model->architecture.family, wanted.grid[0]);
    if (!wanted.runs_pairs) resolved.guidances = {1, 1};
    if (wanted.clean_frames == 0) return resolved;
    resolved.shape.clean_frames = wanted.clean_frames;
    resolved.pattern = make_pattern(resolved.pattern.text, resolved.shape);
    return resolved;
  }

  [[nodiscard]] Latents latents_for(const PassTensors& given, int index) {
    const Axes grid{given.frames, given.rows / 2, given.columns / 2};
    if (index < count_of(items) && items[index].latents.grid() == grid)
      return std::move(items[index].latents);
    return {grid,
            {.channels = info.input_channels, .audio_channels = info.audio_channels},
            given.audio_steps};
  }

  [[nodiscard]] PassItem fetch(const PassTensors& given, int index) {
    const CallerTensors caller{given, index, *devices.whole, staging};
    PassItem item{latents_for(given, index)};
    item.latents.assign_planes(
        caller.read(given.latents, element_count(item.latents.file_shape())));
    for (const float timestep :
         std::span(given.timesteps + std::size_t{1} * index * given.frames, given.frames)) {
      require(std::isfinite(timestep), "a timestep is {}", timestep);
      item.of_frame.push_back(
          static_cast<int>(std::ranges::find(item.timesteps, timestep) - item.timesteps.begin()));
      if (item.of_frame.back() == count_of(item.timesteps)) item.timesteps.push_back(timestep);
    }
    const auto text = caller.read(given.text, std::size_t{1} * given.text_tokens * info.text_width);
    if (info.audio_channels > 0) {
      item.prompt.states.assign(text.begin(), text.end());
      fetch_sound_and_keyframes(caller, item);
      return item;
    }
    auto words = text;
    while (!words.empty() &&
           std::ranges::count(words.last(info.text_width), 0.0F) == info.text_width)
      words = words.first(words.size() - info.text_width);
    item.prompt.states.assign(words.begin(), words.end());
    item.prompt.padded_tokens = given.text_tokens;
    const auto image =
        caller.read(given.image, std::size_t{1} * given.image_tokens * info.image_width);
    item.prompt.image_states.assign(image.begin(), image.end());
    return item;
  }

  void prepare(const PassForm& wanted, const std::vector<Conditioning>& prompts) {
    pass.reset();
    model->prompts = prompts;
    const ResolvedRequest resolved = resolve(wanted, count_of(prompts));
    const FittedRun fitted =
        MemoryPlanner(*model, *this, all_cards(), has_run).fit(resolved, false, false);
    const Fabric& among = fabric_among(fitted.steps.cards);
    const LoadedWeights loaded =
        weights.transformer(among, 0, fitted.steps.streaming, [this] { check_cancelled(); });
    PassSetup setup{resolved.shape, resolved.pattern,
                    model->architecture.sequence_for(wanted.grid, resolved.prompts[0].joint_tokens),
                    prompts};
    setup.sequence.streams[0].timesteps = wanted.timestep_of_frame;
    PassOptions options = fitted.steps.applied_to(pass_options(resolved));
    options.check_cancelled = [this] { check_cancelled(); };
    pass = std::make_unique<ClipPass>(among, model->architecture, arithmetic, setup, options);
    pass->use_weights(loaded);
    form = wanted;
  }

  /// One item, or two that differ only in their texts.
  std::span<std::vector<float>> predict(std::span<const PassItem> some, const PassTensors& given) {
    const PassItem& item = some[0];
    const bool starts_clean = std::ranges::max(item.of_frame) > 0 && item.timesteps[0] == 0;
    const PassForm wanted{
        item.latents.grid(), given.steps, item.of_frame,
        starts_clean ? static_cast<int>(std::ranges::find(item.of_frame, 1) - item.of_frame.begin())
                     : 0,
        some.size() == 2};
    const std::vector<Conditioning>& held = model->prompts;
    const bool fits = pass && form == wanted;
    if (wanted.runs_pairs && (!fits || held[0] != item.prompt || held[1] != some[1].prompt))
      prepare(wanted, {item.prompt, some[1].prompt});
    if (!wanted.runs_pairs && (!fits || std::ranges::count(held, item.prompt) == 0)) {
      // A sampler with guidance takes turns with two texts.
      const bool keeps_other = fits && !model->architecture.embeds_guidance &&
                               held[latest].image_states == item.prompt.image_states;
      prepare(wanted,
              keeps_other ? std::vector{held[latest], item.prompt} : std::vector{item.prompt});
    }
    latest = static_cast<int>(std::ranges::find(held, item.prompt) - held.begin());
    return pass->predict({.step = given.step,
                          .timesteps = item.timesteps,
                          .latents = item.latents.values(),
                          .passes = count_of(some),
                          .first_prompt = latest});
  }

  void store(const std::vector<float>& velocity, const PassTensors& given, int index) {
    if (!result || result->grid() != form.grid)
      result = model->architecture.empty_latents(form.grid);
    const CallerTensors caller{given, index, *devices.whole, staging};
    caller.write(given.prediction, element_count(result->file_shape()),
                 [&](std::span<float> planes) { result->write_planes(velocity, planes); });
    caller.write(given.audio_prediction, result->audio().size(), [&](std::span<float> audio) {
      std::ranges::copy(std::span(velocity).last(audio.size()), audio.begin());
    });
  }

  void run(const PassTensors& given) {
    std::vector<PassItem> fetched;
    fetched.reserve(given.batch);
    for (int index = 0; index < given.batch; ++index) fetched.push_back(fetch(given, index));
    items = std::move(fetched);
    const auto are_a_pair = [](const PassItem& a, const PassItem& b) {
      return a.timesteps == b.timesteps && a.of_frame == b.of_frame &&
             a.prompt.image_states == b.prompt.image_states &&
             std::ranges::equal(a.latents.values(), b.latents.values());
    };
    for (int index = 0; index < given.batch;) {
      const int count =
          index + 1 < given.batch && are_a_pair(items[index], items[index + 1]) ? 2 : 1;
      for (const std::vector<float>& velocity :
           predict(std::span(items).subspan(index, count), given))
        store(velocity, given, index++);
    }
    has_run = true;
  }

  void check_cancelled() const {
    if (should_cancel && should_cancel()) throw Cancelled();
  }

  std::unique_ptr<BareTransformer> model;
  Request asked;
  TransformerInfo info;
  ResidentWeights weights;
  std::function<bool()> should_cancel;
  PassForm form;
  std::unique_ptr<ClipPass> pass;
  int latest = 0;  ///< Of the model's prompts.
  bool has_run = false;
  // Kept for their memory.
  std::vector<PassItem> items;
  std::optional<Latents> result;
  Buffer staging;
};

TransformerPass::TransformerPass(const WeightSource& transformer,
                                 std::span<const WeightSource> loras, const RunSettings& settings) {
  const KeepCurrentCard keeper;
  state_ = std::make_unique<State>(open_adapted(transformer, loras), settings);
}
TransformerPass::TransformerPass(TransformerPass&&) noexcept = default;
TransformerPass& TransformerPass::operator=(TransformerPass&& other) noexcept {
  const TransformerPass old(std::move(*this));
  state_ = std::move(other.state_);
  return *this;
}
TransformerPass::~TransformerPass() { close_on_own_card(state_); }

const TransformerInfo& TransformerPass::info() const { return state_->info; }

void TransformerPass::run(const PassTensors& tensors, const std::function<bool()>& should_cancel) {
  const KeepCurrentCard keeper;
  state_->check(tensors);
  state_->should_cancel = should_cancel;
  try {
    state_->run(tensors);
  } catch (const std::exception&) {
    state_->pass.reset();  // its ranks may have stopped anywhere
    state_->items.clear();
    throw;
  }
}

void TransformerPass::unload() {
  const KeepCurrentCard keeper;
  state_->devices.whole->make_current();
  state_->pass.reset();
  state_->weights.drop_transformer();
}

}  // namespace sparsp
