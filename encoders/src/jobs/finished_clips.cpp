#include "finished_clips.hpp"

#include "platform/user_state.hpp"
#include "recipe.hpp"
#include "sink.hpp"
#include "sparsp/video.hpp"

namespace sparsp {
namespace {

std::string hash_of(const std::string& text) {
  return fmt::format("{:016x}", std::hash<std::string>()(text));
}

}  // namespace

int frames_in_file(const RunSettings& settings, const Request& completed) {
  return completed.frames.value_or(1) +
         (settings.extend.empty() ? 0 : inspect_video(settings.extend).frames - 1);
}

FinishedClip::FinishedClip(const Job& job, const Request& completed,
                           const std::string& request_json)
    : file_(job.output.empty() ? job.request.latents_file : job.output),
      latents_(job.request.latents_file),
      comment_(comment_for(job, request_json)),
      frames_(frames_in_file(job, completed)),
      holds_comment_(!job.output.empty() && !job.omits_metadata && extension_of(file_) != ".y4m"),
      key_("made" + hash_of(absolute(file_).lexically_normal())) {}

std::string FinishedClip::stamp() const {
  const std::filesystem::path last =
      video_files(file_, frames_)[extension_of(file_) == ".png" ? frames_ - 1 : 0];
  std::error_code error;
  const auto time = last_write_time(last, error);
  return error ? "" : fmt::format("{} {}", file_size(last, error), time.time_since_epoch().count());
}

void FinishedClip::note(bool is_made) const {
  if (!holds_comment_)
    remember(key_, {{"request", hash_of(comment_)}, {"stamp", stamp()}, {"is_made", is_made}});
}

bool FinishedClip::is_there() const {
  std::error_code error;
  if (stamp().empty() || (!latents_.empty() && !exists(latents_, error))) return false;
  if (!holds_comment_) {
    Json noted = recall(key_);
    return noted["request"] == hash_of(comment_) &&
           (noted["stamp"] == stamp()) == (noted["is_made"] == true);
  }
  try {
    const VideoFileInfo video = inspect_video(file_);
    return video.settings.comment == comment_ && video.frames == frames_;
  } catch (const InvalidArgument&) {
    return false;
  }
}

std::filesystem::path FinishedClip::checkpoint() const {
  return file_.parent_path() /
         fmt::format("sparsp-{}.checkpoint", hash_of(file_.filename().string() + comment_));
}

}  // namespace sparsp
