#pragma once

#include <cstdint>

#include "sparsp/video.hpp"

namespace sparsp::ui {

/// The computer's sound output, which is opened for the first clip that has sound.
class Speaker {
 public:
  Speaker() = default;
  Speaker(const Speaker&) = delete;
  Speaker& operator=(const Speaker&) = delete;
  ~Speaker();

  /// In place of what is playing. Throws std::runtime_error if there is no output.
  void play(const SoundTrack& sound, double from_seconds);
  void stop() { hand_over({}); }

 private:
  void close();
  void hand_over(std::vector<float> samples);
  static void fill(void* speaker, std::uint8_t* output, int bytes);

  std::uint32_t device_ = 0;
  int sample_rate_ = 0;
  std::vector<float> samples_;  ///< Left and right in turn.
  std::size_t played_ = 0;
};

}  // namespace sparsp::ui
