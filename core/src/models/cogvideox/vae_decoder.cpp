#include "models/cogvideox/vae_decoder.hpp"

namespace sparsp::cogvideox {
namespace {

/// Decodes two latent frames at a time. Their number is odd, and the first run takes one more.
class PairDecoder final : public Decoder {
 public:
  PairDecoder(const GroupedVaeWeights& weights, Device& device, const Latents& latents)
      : vae_(weights, device, latents), frames_(latents.size()[0]) {}

  std::vector<Matrix> decode_next() override {
    const int count = std::min(next_ == 0 ? 3 : 2, frames_ - next_);
    next_ += count;
    return count > 0 ? vae_.decode(next_ - count, count) : std::vector<Matrix>();
  }

 private:
  GroupedVae vae_;
  int frames_;
  int next_ = 0;
};

struct PairWeights final : GroupedVaeWeights {
  using GroupedVaeWeights::GroupedVaeWeights;

  [[nodiscard]] std::unique_ptr<Decoder> start(Device& device, const Latents& latents,
                                               Band /*band*/) const override {
    return std::make_unique<PairDecoder>(*this, device, latents);
  }
};

}  // namespace

std::unique_ptr<DecoderWeights> load_decoder(WeightLoader& loader, const GroupedVaeConfig& config) {
  auto weights = std::make_unique<PairWeights>(loader, config);
  weights->longest_run = 9;
  return weights;
}

}  // namespace sparsp::cogvideox
