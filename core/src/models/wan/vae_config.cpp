#include "models/wan/vae_config.hpp"

#include "support/require.hpp"

namespace sparsp::wan {
namespace {

// The statistics of the two published VAEs' latents, which their single files do not hold.
constexpr std::array kMeans21{-0.7571F, -0.7089F, -0.9113F, 0.1075F,  -0.1745F, 0.9653F,
                              -0.1517F, 1.5508F,  0.4134F,  -0.0715F, 0.5517F,  -0.3632F,
                              -0.1922F, -0.9497F, 0.2503F,  -0.2921F};
constexpr std::array kDeviations21{2.8184F, 1.4541F, 2.3275F, 2.6558F, 1.2196F, 1.7708F,
                                   2.6052F, 2.0743F, 3.2687F, 2.1526F, 2.8652F, 1.5579F,
                                   1.6382F, 1.1253F, 2.8251F, 1.916F};
constexpr std::array kMeans22{-0.2289F, -0.0052F, -0.1323F, -0.2339F, -0.2799F, 0.0174F,  0.1838F,
                              0.1557F,  -0.1382F, 0.0542F,  0.2813F,  0.0891F,  0.157F,   -0.0098F,
                              0.0375F,  -0.1825F, -0.2246F, -0.1207F, -0.0698F, 0.5109F,  0.2665F,
                              -0.2108F, -0.2158F, 0.2502F,  -0.2055F, -0.0322F, 0.1109F,  0.1567F,
                              -0.0729F, 0.0899F,  -0.2799F, -0.123F,  -0.0313F, -0.1649F, 0.0117F,
                              0.0723F,  -0.2839F, -0.2083F, -0.052F,  0.3748F,  0.0152F,  0.1957F,
                              0.1433F,  -0.2944F, 0.3573F,  -0.0548F, -0.1681F, -0.0667F};
constexpr std::array kDeviations22{
    0.4765F, 1.0364F, 0.4514F, 1.1677F, 0.5313F, 0.499F,  0.4818F, 0.5013F, 0.8158F, 1.0344F,
    0.5894F, 1.0901F, 0.6885F, 0.6165F, 0.8454F, 0.4978F, 0.5759F, 0.3523F, 0.7135F, 0.6804F,
    0.5833F, 1.4146F, 0.8986F, 0.5659F, 0.7069F, 0.5338F, 0.4889F, 0.4917F, 0.4069F, 0.4999F,
    0.6866F, 0.4093F, 0.5709F, 0.6065F, 0.6415F, 0.4944F, 0.5726F, 1.2042F, 0.5458F, 1.6887F,
    0.3971F, 1.06F,   0.3943F, 0.5537F, 0.5444F, 0.4089F, 0.7468F, 0.7744F};

std::vector<float> published(bool is_residual, std::span<const float> older,
                             std::span<const float> newer) {
  const auto values = is_residual ? newer : older;
  return {values.begin(), values.end()};
}

}  // namespace

VaeConfig::VaeConfig(const Config& file)
    : channels(file.size("z_dim", 16, 4096)),
      blocks_per_level(file.size("num_res_blocks", 2)),
      encoder_base(file.size("base_dim", 96, 4096)),
      decoder_base(file.size("decoder_base_dim", encoder_base, 4096)),
      multiples(file.get<std::vector<int>>("dim_mult", {1, 2, 4, 4})),
      halves_time(file.get<std::vector<bool>>("temperal_downsample", {false, true, true})),
      is_residual(file.get("is_residual", false)),
      patch(file.size("patch_size", 1, 2)),
      mean(file.get("latents_mean", published(is_residual, kMeans21, kMeans22))),
      deviation(file.get("latents_std", published(is_residual, kDeviations21, kDeviations22))) {
  const auto is_sane = [](int multiple) { return multiple >= 1 && multiple <= 64; };
  require(levels() >= 2 && levels() <= 6 && multiples.size() == halves_time.size() + 1 &&
              std::ranges::all_of(multiples, is_sane),
          "\"dim_mult\" and \"temperal_downsample\" in {} do not describe a VAE", file.origin());
  require(count_of(mean) == channels && count_of(deviation) == channels,
          "\"latents_mean\" and \"latents_std\" in {} need {} values each", file.origin(),
          channels);
}

Axes VaeConfig::stride() const {
  const int in_space = patch << halves_time.size();
  return {1 << std::count(halves_time.begin(), halves_time.end(), true), in_space, in_space};
}

}  // namespace sparsp::wan
