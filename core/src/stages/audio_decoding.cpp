#include "stages/audio_decoding.hpp"

#include "sparsp/errors.hpp"

namespace sparsp {

AudioDecoding::AudioDecoding(const VideoModel& model, const Latents& latents)
    : sample_rate_(model.info.sample_rate),
      running_(std::async(std::launch::async, [this, &model, &latents] {
        const std::size_t size = latents.audio().size() / 2;
        for (std::size_t side = 0; side < 2; ++side) {
          sides_.at(side) = model.decode_audio(latents.audio().subspan(side * size, size), [this] {
            if (is_abandoned_) throw Cancelled();
          });
        }
      })) {}

Sound AudioDecoding::finish(const std::function<void()>& check_cancelled) {
  while (running_.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
    check_cancelled();
  running_.get();
  return {sample_rate_, sides_[0], sides_[1]};
}

}  // namespace sparsp
