#include "models/hunyuan/vae_decoder.hpp"

#include <utility>

namespace sparsp::hunyuan {
namespace {

constexpr int kTileFrames = 5;  // latent ones
constexpr int kTileStride = 3;
constexpr int kFadedFrames = 4;

/// Decodes overlapping tiles of time. Each later one loses its first frame, and fades in.
class TiledDecoder final : public Decoder {
 public:
  TiledDecoder(const GroupedVaeWeights& weights, Device& device, const Latents& latents)
      : device_(device), vae_(weights, device, latents), frames_(latents.size()[0]) {
    const std::int64_t channels = weights.last.weight.rows;
    std::vector<float> shares;
    for (int i = 0; i <= kFadedFrames; ++i)
      shares.insert(shares.end(), channels, static_cast<float>(i) / kFadedFrames);
    shares_ = device.upload(shares, channels, DType::f32);
  }

  std::vector<Matrix> decode_next() override {
    using kernels::Operation;
    const int first = std::exchange(next_, next_ + kTileStride);
    if (first > 0 && first + 1 >= frames_) return {};
    std::vector<Matrix> frames = vae_.decode(first, std::min(kTileFrames, frames_ - first));
    kernels::Kernels& ops = device_.kernels();
    if (first > 0) frames.erase(frames.begin());
    for (int i = 0; first > 0 && i < kFadedFrames; ++i) {
      ops.elementwise({Operation::multiply, frames[i], shares_.row_range(i, 1), frames[i]});
      ops.elementwise({Operation::add, frames[i], fading_[i], frames[i]});
    }
    if (frames_ - first < kTileFrames) return frames;
    for (int i = kFadedFrames - 1; i >= 0; --i, frames.pop_back()) {
      const Matrix& frame = frames.back();
      if (!fading_[i]) fading_[i] = device_.tensor(frame.type, frame.rows, frame.columns);
      ops.elementwise(
          {Operation::multiply, frame, shares_.row_range(kFadedFrames - i, 1), fading_[i]});
    }
    return frames;
  }

 private:
  Device& device_;
  GroupedVae vae_;
  int frames_;
  int next_ = 0;
  Tensor shares_;
  std::array<Tensor, kFadedFrames> fading_;
};

struct TiledWeights final : GroupedVaeWeights {
  using GroupedVaeWeights::GroupedVaeWeights;

  [[nodiscard]] std::unique_ptr<Decoder> start(Device& device, const Latents& latents,
                                               Band /*band*/) const override {
    return std::make_unique<TiledDecoder>(*this, device, latents);
  }
};

}  // namespace

std::unique_ptr<DecoderWeights> load_decoder(WeightLoader& loader, const GroupedVaeConfig& config) {
  auto weights = std::make_unique<TiledWeights>(loader, config);
  weights->longest_run = 4 * kTileStride + 1;
  return weights;
}

}  // namespace sparsp::hunyuan
