#include "models/h3/audio_decoder.hpp"

#include <cmath>
#include <numeric>

#include "kernels/cpu/cpu_kernels.hpp"
#include "models/architecture.hpp"
#include "support/require.hpp"

namespace sparsp::h3 {
namespace {

/// [step][channel]
struct Signal {
  Signal(std::int64_t length, std::int64_t width)
      : steps(length), channels(width), values(length * width) {}

  [[nodiscard]] Matrix rows() { return {values.data(), DType::f32, steps, channels}; }
  /// The first and the last step go on for ever.
  [[nodiscard]] const float* at(std::int64_t step) const {
    return &values[std::clamp<std::int64_t>(step, 0, steps - 1) * channels];
  }
  void add(const Signal& other, float share = 1) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += share * other.values[i];
  }

  std::int64_t steps, channels;
  std::vector<float> values;
};

}  // namespace

/// A signal without steps only checks the tensors.
class AudioDecoder::Run {
 public:
  Run(const AudioDecoder& model, const std::function<void()>& check_cancelled)
      : loader(model.weights),
        model_(model),
        check_cancelled_(check_cancelled),
        kernels_(kernels::cpu::make_kernels()) {}

  Signal decode(Signal signal) {
    signal = convolve("decoder.conv_pre", convolve("dec_in_proj", signal, model_.inner_width_, 1),
                      model_.first_width_, 7);
    const int blocks = count_of(model_.block_kernels_);
    for (int level = 0; level < count_of(model_.rates_); ++level) {
      const Signal input = enlarge(fmt::format("decoder.ups.{}.0", level), signal,
                                   model_.kernels_[level], model_.rates_[level]);
      signal = Signal(input.steps, input.channels);
      for (int index = 0; index < blocks; ++index)
        signal.add(
            apply_block(fmt::format("decoder.resblocks.{}.", level * blocks + index), input, index),
            1.0F / static_cast<float>(blocks));
    }
    return convolve("decoder.conv_post", activate("decoder.activation_post", signal), 1, 7, 1,
                    false);
  }

  WeightLoader loader;

 private:
  Signal apply_block(const std::string& prefix, Signal signal, int kind) {
    const int kernel = model_.block_kernels_[kind];
    for (int i = 0; i < count_of(model_.dilations_[kind]); ++i) {
      const auto name = [&](const char* part, int index) {
        return fmt::format("{}{}.{}", prefix, part, index);
      };
      const Signal hidden =
          convolve(name("convs1", i), activate(name("activations", 2 * i), signal), signal.channels,
                   kernel, static_cast<int>(model_.dilations_[kind][i]));
      signal.add(convolve(name("convs2", i), activate(name("activations", 2 * i + 1), hidden),
                          signal.channels, kernel));
    }
    return signal;
  }

  /// As [tap][first][second], whether its weight norm is folded in or not. Empty in a check.
  Signal taps_of(const std::string& name, const Shape& shape, bool is_needed) {
    const bool is_folded = model_.weights.has(name + ".weight");
    const StoredTensor& stored = loader.stored(name + (is_folded ? ".weight" : ".weight_v"), shape);
    const StoredTensor* lengths =
        is_folded ? nullptr : &loader.stored(name + ".weight_g", {shape[0], 1, 1});
    if (!is_needed) return {0, 0};
    check_cancelled_();
    const std::vector<float> values = stored.floats();
    const std::vector<float> gains = is_folded ? std::vector<float>() : lengths->floats();
    const std::int64_t size = stored.row_size();
    Signal taps(shape[2] * shape[0], shape[1]);
#pragma omp parallel for
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      const float* own = &values[row * size];
      const auto gain = static_cast<float>(
          is_folded ? 1 : gains[row] / std::sqrt(std::inner_product(own, own + size, own, 0.0)));
      for (std::int64_t i = 0; i < size; ++i)
        taps.values[(i % shape[2] * shape[0] + row) * shape[1] + i / shape[2]] = gain * own[i];
    }
    return taps;
  }

  Signal biases(const std::string& name, std::int64_t steps, std::int64_t width) {
    const std::vector<float> bias = loader.stored(name + ".bias", {width}).floats();
    Signal output(steps, width);
    for (std::int64_t step = 0; step < steps; ++step)
      std::ranges::copy(bias, &output.values[step * width]);
    return output;
  }

  Signal convolve(const std::string& name, Signal input, std::int64_t outputs, int kernel,
                  int dilation = 1, bool has_bias = true) {
    Signal taps = taps_of(name, {outputs, input.channels, kernel}, input.steps > 0);
    Signal output = has_bias ? biases(name, input.steps, outputs) : Signal(input.steps, outputs);
    for (int tap = 0; tap < kernel; ++tap) {
      const std::int64_t offset = std::int64_t{dilation} * (tap - kernel / 2);
      const std::int64_t count = input.steps - std::abs(offset);
      if (count <= 0) continue;
      kernels_->matmul(
          {.input = input.rows().row_range(std::max<std::int64_t>(offset, 0), count),
           .weight = taps.rows().row_range(tap * outputs, outputs),
           .output = output.rows().row_range(std::max<std::int64_t>(-offset, 0), count),
           .accumulate = true});
    }
    return output;
  }

  /// A transposed convolution to half the channels.
  Signal enlarge(const std::string& name, Signal& input, int kernel, int rate) {
    const std::int64_t outputs = input.channels / 2;
    Signal taps = taps_of(name, {input.channels, outputs, kernel}, input.steps > 0);
    Signal wide = biases(name, input.steps * rate + kernel, outputs);
    for (int tap = 0; tap < kernel && input.steps > 0; ++tap) {
      kernels_->matmul(
          {.input = input.rows(),
           .weight = taps.rows().row_range(tap * input.channels, input.channels),
           .output = {wide.rows().at(tap), DType::f32, input.steps, outputs, rate * outputs},
           .accumulate = true,
           .weight_is_transposed = true});
    }
    Signal output(input.steps * rate, outputs);
    std::copy_n(wide.at((kernel - rate) / 2), output.values.size(), output.values.begin());
    return output;
  }

  /// SnakeBeta at twice the rate, between two low-pass filters, so that it does not alias.
  Signal activate(const std::string& name, const Signal& input) {
    static constexpr int kTaps = 12;
    const std::int64_t width = input.channels;
    std::vector<float> rates = loader.stored(name + ".act.alpha", {width}).floats();
    std::vector<float> gains = loader.stored(name + ".act.beta", {width}).floats();
    const std::vector<float> up = loader.stored(name + ".upsample.filter", {1, 1, kTaps}).floats();
    const std::vector<float> down =
        loader.stored(name + ".downsample.lowpass.filter", {1, 1, kTaps}).floats();
    for (float& rate : rates) rate = std::exp(rate);
    for (float& gain : gains) gain = 1 / (std::exp(gain) + 1e-9F);
    const auto add_row = [width](float* to, const float* from, float share) {
#pragma omp simd
      for (std::int64_t c = 0; c < width; ++c) to[c] += share * from[c];
    };
    Signal fine(2 * input.steps, width);
#pragma omp parallel for
    for (std::int64_t step = 0; step < fine.steps; ++step) {
      float* own = &fine.values[step * width];
      for (std::int64_t tap = (step + 1) % 2; tap < kTaps; tap += 2)
        add_row(own, input.at((step + kTaps / 2 - 1 - tap) / 2), 2 * up[tap]);
      for (std::int64_t c = 0; c < width; ++c) {
        const float wave = std::sin(rates[c] * own[c]);
        own[c] += gains[c] * wave * wave;
      }
    }
    Signal output(input.steps, width);
#pragma omp parallel for
    for (std::int64_t step = 0; step < input.steps; ++step) {
      for (int tap = 0; tap < kTaps; ++tap)
        add_row(&output.values[step * width], fine.at(2 * step + tap - (kTaps / 2 - 1)), down[tap]);
    }
    return output;
  }

  const AudioDecoder& model_;
  std::function<void()> check_cancelled_;
  std::unique_ptr<kernels::Kernels> kernels_;
};

// The fallbacks are Diffusers'.
AudioDecoder::AudioDecoder(const Component& files)
    : weights(files.weights),
      channels(files.config.size("latent_channels", 32, 4096)),
      sample_rate(files.config.size("sampling_rate", 32000)),
      inner_width_(files.config.size("latent_dim", 2048)),
      first_width_(files.config.size("decoder_dim", 1024)),
      rates_(files.config.get<std::vector<int>>("decoder_rates", {5, 5, 2, 2, 2, 2, 2})),
      kernels_(files.config.get<std::vector<int>>("decoder_kernel_sizes", {9, 9, 4, 4, 4, 4, 4})),
      block_kernels_(files.config.get<std::vector<int>>("resblock_kernel_sizes", {3, 7, 11})),
      dilations_(
          files.config.get("resblock_dilation_sizes", std::vector(3, std::vector{1.0, 3.0, 5.0}))),
      mean_(files.config.get<std::vector<float>>("latents_mean", {})),
      deviation_(files.config.get<std::vector<float>>("latents_std", {})) {
  const auto fits = [](int rate, int kernel) {
    return rate > 0 && kernel >= rate && (kernel - rate) % 2 == 0;
  };
  const double hop = std::accumulate(rates_.begin(), rates_.end(), 1.0, std::multiplies());
  require(std::ranges::equal(rates_, kernels_, fits) &&
              hop * Architecture::kAudioStepsASecond == sample_rate && !block_kernels_.empty() &&
              dilations_.size() == block_kernels_.size() && count_of(mean_) == channels &&
              count_of(deviation_) == channels,
          "{} describes an audio VAE whose sizes do not fit each other", files.config.origin());
  Run check(*this, {});
  check.decode({0, channels});
  check.loader.require_all_used({"encoder.", "pre_block.", "mean_proj.", "logs_proj.", "latents_"});
  parameters = check.loader.parameters();
}

std::vector<float> AudioDecoder::decode(std::span<const float> latents,
                                        const std::function<void()>& check_cancelled) const {
  Signal input(std::ssize(latents) / channels, channels);
  for (std::size_t i = 0; i < latents.size(); ++i)
    input.values[i] = latents[i] * deviation_[i % channels] + mean_[i % channels];
  std::vector<float> samples = Run(*this, check_cancelled).decode(input).values;
  if (!are_finite(samples))
    throw std::runtime_error("the audio VAE gave a NaN or an infinity; its weights may be damaged");
  for (float& sample : samples) sample = std::clamp(sample, -1.0F, 1.0F);
  return samples;
}

}  // namespace sparsp::h3
