#pragma once

#include <future>

#include "models/video_model.hpp"
#include "sparsp/frame.hpp"

namespace sparsp {

/// Decodes a video's sound on a thread of its own. The model and the latents must outlast it.
class AudioDecoding {
 public:
  AudioDecoding(const VideoModel& model, const Latents& latents);
  AudioDecoding(const AudioDecoding&) = delete;
  AudioDecoding& operator=(const AudioDecoding&) = delete;
  ~AudioDecoding() { is_abandoned_ = true; }

  /// The samples last as long as this does.
  [[nodiscard]] Sound finish(const std::function<void()>& check_cancelled);

 private:
  int sample_rate_;
  std::array<std::vector<float>, 2> sides_;
  std::atomic<bool> is_abandoned_ = false;
  std::future<void> running_;
};

}  // namespace sparsp
