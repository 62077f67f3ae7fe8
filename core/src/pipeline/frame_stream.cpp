#include "pipeline/frame_stream.hpp"

#include <deque>

#include "support/numbers.hpp"

namespace sparsp {
namespace {

/// One device's rows of every frame. Runs of frames take turns in two slots.
class BandDecoder {
 public:
  BandDecoder(const DecodingDevice& place, const Latents& latents, Band band)
      : device_(*place.device), decoder_(place.weights->start(device_, latents, band)) {
    const std::size_t row_bytes =
        std::size_t{3} * latents.size()[2] * place.weights->pixels_per_latent;
    offset_ = band.first * row_bytes;
    bytes_ = (band.end - band.first) * row_bytes;
    for (Slot& slot : slots_)
      slot = {device_.allocate(place.weights->longest_run * bytes_), device_.make_event()};
  }

  /// Queues the next run into whole frames at `pinned`, and returns its length.
  int start(int slot, std::byte* pinned, std::size_t frame_bytes) {
    device_.make_current();
    const std::vector<Matrix> frames = decoder_->decode_next();
    for (int i = 0; i < count_of(frames); ++i) device_.kernels().to_rgb(frames[i], rgb(slot, i));
    device_.order(Lane::compute, Lane::outgoing);
    for (int i = 0; i < count_of(frames); ++i)
      device_.copy(pinned + i * frame_bytes + offset_, rgb(slot, i), bytes_, Lane::outgoing);
    device_.record(*slots_[slot].arrived, Lane::outgoing);
    return count_of(frames);
  }

  void await(int slot) const { device_.await(*slots_[slot].arrived); }
  [[nodiscard]] std::uint8_t* rgb(int slot, int frame) const {
    return slots_[slot].rgb.as<std::uint8_t>() + frame * bytes_;
  }

 private:
  struct Slot {
    Buffer rgb;
    std::unique_ptr<Event> arrived;
  };

  Device& device_;
  std::unique_ptr<Decoder> decoder_;
  std::size_t offset_ = 0;
  std::size_t bytes_ = 0;
  std::array<Slot, 2> slots_;
};

}  // namespace

void stream_frames(std::span<const DecodingDevice> devices, const Latents& latents,
                   const std::function<void(const Frame&)>& on_frame) {
  const DecoderWeights& weights = *devices[0].weights;
  Frame frame{0,
              latents.size()[2] * weights.pixels_per_latent,
              latents.size()[1] * weights.pixels_per_latent,
              {}};
  const std::size_t frame_bytes = std::size_t{3} * frame.width * frame.height;
  const int count = weights.takes_bands ? std::min(count_of(devices), latents.size()[1]) : 1;
  if (count == 1) frame.card = devices[0].device->info().card;
  std::array<Buffer, 2> pinned;
  std::deque<BandDecoder> bands;
  for (int i = 0; i < count; ++i) {
    devices[i].device->make_current();
    bands.emplace_back(
        devices[i], latents,
        Band{frame.height / 2 * i / count * 2, frame.height / 2 * (i + 1) / count * 2});
  }
  for (Buffer& run : pinned)
    run = devices[0].device->allocate_pinned(weights.longest_run * frame_bytes);

  std::array<int, 2> lengths{};
  try {
    for (int index = 0; index == 0 || lengths[(index + 1) % 2] > 0; ++index) {
      const int next = index % 2;
      const int ready = 1 - next;
      for (BandDecoder& band : bands)
        lengths[next] = band.start(next, pinned[next].data(), frame_bytes);
      for (const BandDecoder& band : bands) band.await(ready);
      for (int i = 0; i < lengths[ready]; ++i, ++frame.index) {
        frame.rgb = {pinned[ready].as<std::uint8_t>() + i * frame_bytes, frame_bytes};
        if (frame.card >= 0) frame.rgb_on_card = bands[0].rgb(ready, i);
        on_frame(frame);
      }
    }
  } catch (...) {
    for (const DecodingDevice& place : devices) place.device->drain();
    throw;
  }
}

}  // namespace sparsp
