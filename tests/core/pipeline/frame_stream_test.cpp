#include "pipeline/frame_stream.hpp"

#include <deque>

#include "models/wan/model.hpp"
#include "tests/support/backends.hpp"

namespace sparsp::testing {
namespace {

class FrameStream : public OnEveryBackend {};

TEST_P(FrameStream, BandsJoinWithoutASeam) {
  const wan::Model model(SPARSP_DEMO_MODEL);
  Latents latents({3, 11, 2}, model.transformer.patch, model.vae.channels);
  latents.draw_noise(1);
  const auto decode_on = [&](int ranks) {
    Devices devices(ranks);
    std::deque<wan::DecoderWeights> weights;
    std::vector<DecodingDevice> decoders;
    for (auto& rank : devices) {
      rank = open(1).whole;
      WeightLoader loader(model.vae_files, *rank, type());
      decoders.push_back({rank.get(), &weights.emplace_back(loader, model.vae)});
    }
    std::vector<int> pixels;
    stream_frames(decoders, latents, [&](const Frame& frame) {
      pixels.insert(pixels.end(), frame.rgb.begin(), frame.rgb.end());
    });
    return pixels;
  };
  const std::vector<int> whole = decode_on(1);
  ASSERT_EQ(whole.size(), 9 * 176 * 32 * 3);
  for (const int ranks : {2, 3, 7}) {
    const std::vector<int> joined = decode_on(ranks);
    ASSERT_EQ(joined.size(), whole.size());
    // Other sizes may get other algorithms, which round differently.
    for (std::size_t i = 0; i < whole.size(); ++i)
      ASSERT_NEAR(joined[i], whole[i], type() == DType::f32 ? 1 : 12)
          << ranks << " ranks, byte " << i;
  }
}

SPARSP_ON_EVERY_BACKEND(FrameStream);

}  // namespace
}  // namespace sparsp::testing
