#include "pipeline/frame_stream.hpp"

#include <deque>

#include "models/wan/vae_decoder.hpp"
#include "support/numbers.hpp"

namespace sparsp {
namespace {

/// One device's rows of every frame. Runs of frames take turns in two slots.
class BandDecoder {
 public:
  BandDecoder(const DecodingDevice& place, const Axes& latents, wan::VaeDecoder::Band band)
      : device_(*place.device), decoder_(*place.weights, device_, latents[1], latents[2], band) {
    const Axes stride = place.weights->config.stride();
    const std::size_t row_bytes = std::size_t{3} * latents[2] * stride[2];
    offset_ = band.first * row_bytes;
    bytes_ = (band.end - band.first) * row_bytes;
    for (Slot& slot : slots_) slot = {device_.allocate(stride[0] * bytes_), device_.make_event()};
  }

  /// Queues the next run into whole frames at `pinned`, and returns its length.
  int start(int slot, std::vector<float> latents, std::byte* pinned, std::size_t frame_bytes) {
    device_.make_current();
    const std::vector<Matrix> frames = decoder_.decode_next(std::move(latents));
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
  wan::VaeDecoder decoder_;
  std::size_t offset_ = 0;
  std::size_t bytes_ = 0;
  std::array<Slot, 2> slots_;
};

}  // namespace

void stream_frames(std::span<const DecodingDevice> devices, const Latents& latents,
                   const std::function<void(const Frame&)>& on_frame) {
  const auto [latent_frames, rows, columns] = latents.size();
  const Axes stride = devices[0].weights->config.stride();
  Frame frame{0, columns * stride[2], rows * stride[1], {}};
  const std::size_t frame_bytes = std::size_t{3} * frame.width * frame.height;
  const int count = std::min(count_of(devices), rows);
  if (count == 1) frame.card = devices[0].device->info().card;
  std::array<Buffer, 2> pinned;
  std::deque<BandDecoder> bands;
  for (int i = 0; i < count; ++i) {
    devices[i].device->make_current();
    bands.emplace_back(
        devices[i], latents.size(),
        wan::VaeDecoder::Band{frame.height * i / count, frame.height * (i + 1) / count});
  }
  for (Buffer& run : pinned) run = devices[0].device->allocate_pinned(stride[0] * frame_bytes);

  std::array<int, 2> lengths{};
  try {
    for (int index = 0; index <= latent_frames; ++index) {
      const int next = index % 2;
      const int ready = 1 - next;
      for (int i = 0; i < count && index < latent_frames; ++i)
        lengths[next] =
            bands[i].start(next, latents.frame(index), pinned[next].data(), frame_bytes);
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
