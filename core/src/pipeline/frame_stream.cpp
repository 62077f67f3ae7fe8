#include "pipeline/frame_stream.hpp"

#include "models/wan/vae_decoder.hpp"

namespace sparsp {

void stream_frames(const wan::DecoderWeights& weights, Device& device, const Latents& latents,
                   const std::function<void(const Frame&)>& on_frame) {
  struct Batch {
    Buffer pinned;
    std::unique_ptr<Event> arrived;
    std::size_t frames = 0;
  };
  const auto [latent_frames, rows, columns] = latents.size();
  const Axes stride = weights.config.stride();
  Frame frame{0, columns * stride[2], rows * stride[1], {}};
  const std::size_t frame_bytes = std::size_t{3} * frame.width * frame.height;
  const Buffer rgb = device.allocate(stride[0] * frame_bytes);
  std::array<Batch, 2> batches;
  for (Batch& batch : batches) batch = {device.allocate_pinned(rgb.size()), device.make_event()};

  wan::VaeDecoder decoder(weights, device, rows, columns);
  for (int index = 0; index <= latent_frames; ++index) {
    if (index < latent_frames) {
      Batch& next = batches[index % 2];
      const Matrix pixels = decoder.decode_next(latents.frame(index));
      next.frames = 3 * pixels.rows / frame_bytes;
      device.kernels().to_rgb(pixels, rgb.as<std::uint8_t>());
      device.copy(next.pinned.data(), rgb.data(), next.frames * frame_bytes, Lane::compute);
      device.record(*next.arrived, Lane::compute);
    }
    const Batch& ready = batches[(index + 1) % 2];
    device.await(*ready.arrived);
    for (std::size_t i = 0; i < ready.frames; ++i, ++frame.index) {
      frame.rgb = {ready.pinned.as<std::uint8_t>() + i * frame_bytes, frame_bytes};
      on_frame(frame);
    }
  }
}

}  // namespace sparsp
