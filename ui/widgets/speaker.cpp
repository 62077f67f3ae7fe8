#include "ui/widgets/speaker.hpp"

#include <SDL.h>

#include <span>
#include <stdexcept>
#include <utility>

namespace sparsp::ui {

Speaker::~Speaker() { close(); }

void Speaker::close() {
  if (device_ != 0) SDL_CloseAudioDevice(std::exchange(device_, 0));
  if (sample_rate_ > 0) SDL_QuitSubSystem(SDL_INIT_AUDIO);
}

void Speaker::play(const SoundTrack& sound, double from_seconds) {
  stop();
  if (sound.sample_rate == 0) return;
  if (sample_rate_ != sound.sample_rate) {
    close();
    sample_rate_ = sound.sample_rate;
    // SDL would otherwise keep Ctrl-C from ending the program.
    SDL_SetHint(SDL_HINT_NO_SIGNAL_HANDLERS, "1");
    const SDL_AudioSpec wanted{.freq = sample_rate_,
                               .format = AUDIO_F32SYS,
                               .channels = 2,
                               .samples = 1024,
                               .callback = fill,
                               .userdata = this};
    device_ = SDL_InitSubSystem(SDL_INIT_AUDIO) == 0
                  ? SDL_OpenAudioDevice(nullptr, 0, &wanted, nullptr, 0)
                  : 0;
    if (device_ == 0)
      throw std::runtime_error(std::string("The sound cannot be played: ") + SDL_GetError());
    SDL_PauseAudioDevice(device_, 0);
  }
  std::vector<float> samples;
  for (auto i = static_cast<std::size_t>(from_seconds * sample_rate_); i < sound.left.size(); ++i)
    samples.insert(samples.end(), {sound.left[i], sound.right[i]});
  hand_over(std::move(samples));
}

void Speaker::hand_over(std::vector<float> samples) {
  if (device_ == 0) return;
  SDL_LockAudioDevice(device_);
  samples_.swap(samples);
  played_ = 0;
  SDL_UnlockAudioDevice(device_);
}

// SDL's own queue runs on a thread whose stack is too small for our libraries' thread-local data.
void Speaker::fill(void* speaker, std::uint8_t* output, int bytes) {
  auto& self = *static_cast<Speaker*>(speaker);
  for (float& sample : std::span(reinterpret_cast<float*>(output), bytes / sizeof(float)))
    sample = self.played_ < self.samples_.size() ? self.samples_[self.played_++] : 0;
}

}  // namespace sparsp::ui
