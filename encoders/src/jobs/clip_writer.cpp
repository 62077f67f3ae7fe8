#include <fmt/ranges.h>

#include "colour_match.hpp"
#include "finished_clips.hpp"
#include "platform/same_file.hpp"
#include "recipe.hpp"
#include "sparsp/video.hpp"
#include "support/require.hpp"

namespace sparsp {

struct ClipWriter::State {
  State(const RunSettings& own, Model made_by, const CompletedRequest& request,
        const std::string& request_json)
      : settings(own),
        model(std::move(made_by)),
        completed(request),
        comment(comment_for(own, request_json)),
        writer(own.output, {.width = request.request.width.value_or(0),
                            .height = request.request.height.value_or(0),
                            .fps = request.request.fps.value_or(0),
                            .codec = own.codec,
                            .comment = own.omits_metadata ? "" : comment,
                            .overwrite = own.request.overwrite,
                            .crf = own.crf,
                            .sample_rate = model.info().sample_rate}) {
    require(own.extend.empty() || model.info().sample_rate == 0,
            "{} cannot extend a clip, since its sound would not go on; give the last frame as a "
            "start image",
            model.info().family);
    if (!own.extend.empty()) extended.emplace(own.extend);
  }

  /// Returns its last frame.
  std::vector<std::uint8_t> copy(VideoReader& reader) {
    const VideoSettings& stored = reader.info().settings;
    Image last;
    for (auto rgb = reader.read(); !rgb.empty(); rgb = reader.read()) {
      last = model.frame_of({stored.width, stored.height, rgb}, completed.request);
      writer.write(last.rgb);
    }
    require(!last.rgb.empty(), "{} has no frames", settings.extend.string());
    return last.rgb;
  }

  void write(const Frame& frame) {
    if (!extended) {
      writer.write(frame.rgb);
      return;
    }
    // The first frame is the old clip's last. The next one shows how the model has moved the
    // colours.
    if (frame.index == 0) return;
    if (!match) match.emplace(frame.rgb, copy(*extended));
    writer.write(match->apply(frame.rgb));
  }

  RunSettings settings;
  Model model;
  CompletedRequest completed;
  std::string comment;
  VideoWriter writer;
  std::optional<VideoReader> extended;
  std::optional<ColourMatch> match;
  bool has_lost_sound = false;
};

ClipWriter::ClipWriter(const RunSettings& settings, const Model& model,
                       const CompletedRequest& completed, const std::string& request_json) {
  std::vector<std::filesystem::path> outputs =
      video_files(settings.output, frames_in_file(settings, completed.request));
  outputs.insert(outputs.end(), {settings.request.latents_file, settings.request.checkpoint_file});
  std::vector<std::filesystem::path> inputs;
  std::ranges::transform(completed.files, std::back_inserter(inputs), &ModelFile::path);
  require_apart(outputs, inputs);
  state_ = std::make_unique<State>(settings, model, completed, request_json);
}

ClipWriter::~ClipWriter() = default;

void ClipWriter::follow(const MemoryPlan& plan) {
  constexpr std::uint64_t kNvencBytes = std::uint64_t{600} << 20U;
  const auto roomy = std::ranges::find_if(plan.cards, [](const CardMemory& card) {
    return card.decodes && card.decode_bytes + kNvencBytes <= card.limit_bytes;
  });
  state_->writer.use_card(roomy != plan.cards.end() ? roomy->cuda_index : -1);
}

void ClipWriter::receive(Callbacks& callbacks) {
  State& own = *state_;
  callbacks.on_frame = std::bind_front(&State::write, &own);
  callbacks.on_sound = [&own](const Sound& sound) {
    own.has_lost_sound = !own.writer.write_sound(sound);
  };
}

std::optional<std::string> ClipWriter::finish() {
  State& own = *state_;
  if (!own.settings.omits_metadata)
    remember_files(own.comment, own.settings, own.model.info(), own.completed);
  const std::filesystem::path moved = own.writer.finish();
  std::vector<std::string> warnings;
  if (own.has_lost_sound)
    warnings.emplace_back("this format has no sound; .mp4, .mov, .mkv and .webm keep it");
  if (!moved.empty())
    warnings.push_back(
        fmt::format("the earlier {} was moved to {}; --overwrite would have replaced it",
                    own.settings.output.string(), moved.string()));
  return warnings.empty() ? std::nullopt
                          : std::optional(fmt::format("{}", fmt::join(warnings, ". And ")));
}

const std::string& ClipWriter::request() const { return state_->comment; }

std::string ClipWriter::encoder() const { return state_->writer.encoder(); }

}  // namespace sparsp
