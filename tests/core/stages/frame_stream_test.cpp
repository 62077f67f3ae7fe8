#include "stages/frame_stream.hpp"

#include "models/families.hpp"
#include "tests/support/backends.hpp"

namespace sparsp::testing {
namespace {

class FrameStream : public OnEveryBackend {
 protected:
  /// A small VAE of Wan2.1's kind, or of Wan2.2's with its shortcuts and patches.
  void expect_no_seams(bool is_residual);
};

void FrameStream::expect_no_seams(bool is_residual) {
  const Config index = Config::of(R"({"_class_name": "WanPipeline"})", "test");
  const Architecture model = family_of(index).read_architecture(
      index, Config::of(is_residual ? R"({"in_channels": 48})" : "{}", "test"),
      Config::of(is_residual
                     ? R"({"base_dim": 8, "z_dim": 48, "is_residual": true, "patch_size": 2})"
                     : R"({"base_dim": 8})",
                 "test"));
  Latents latents({3, 11, 2}, model.latents);
  latents.draw_noise(1);
  const auto decode_on = [&](int ranks, int rounds) {
    Devices devices(ranks);
    std::vector<std::unique_ptr<DecoderWeights>> weights;
    std::vector<DecodingDevice> decoders;
    for (auto& rank : devices) {
      rank = open(1).whole;
      reseed(1);
      WeightLoader loader(*rank, type(), [&](const Matrix& tensor) {
        rank->write(
            random(tensor.rows * tensor.columns,
                   tensor.columns == 1 ? 1 : 0.7F / std::sqrt(static_cast<float>(tensor.columns))),
            tensor);
      });
      decoders.push_back({rank.get(), weights.emplace_back(model.load_decoder(loader)).get()});
    }
    std::vector<int> pixels;
    stream_frames(decoders, latents,
                  [&](const Frame& frame) {
                    pixels.insert(pixels.end(), frame.rgb.begin(), frame.rgb.end());
                  },
                  {rounds});
    return pixels;
  };
  const std::vector<int> whole = decode_on(1, 1);
  ASSERT_EQ(whole.size(), 9 * 176 * 32 * 3 * (is_residual ? 4 : 1));
  ASSERT_GT(std::ranges::max(whole) - std::ranges::min(whole), 100);
  for (const auto& [ranks, rounds] : {std::pair(2, 1), {7, 1}, {3, 2}}) {
    const std::vector<int> joined = decode_on(ranks, rounds);
    ASSERT_EQ(joined.size(), whole.size());
    // Other sizes may get other algorithms, which round differently.
    for (std::size_t i = 0; i < whole.size(); ++i)
      ASSERT_NEAR(joined[i], whole[i], type() == DType::f32 ? 1 : 12)
          << ranks << " ranks, byte " << i;
  }
}

TEST_P(FrameStream, BandsJoinWithoutASeam) { expect_no_seams(false); }
TEST_P(FrameStream, BandsOfPatchesJoinWithoutASeam) { expect_no_seams(true); }

SPARSP_ON_EVERY_BACKEND(FrameStream);

}  // namespace
}  // namespace sparsp::testing
