#include "sampling/solver.hpp"

#include <cmath>

#include "support/numbers.hpp"

namespace sparsp {

int Solver::history_samples() const {
  switch (config_.sampler) {
    case Sampler::uni_pc:
      return 4;
    case Sampler::unipc:
      return 3;
    case Sampler::dpmpp_2m:
    case Sampler::res_multistep:
      return 1;
    default:
      return 0;
  }
}

StepRange Solver::range_around(int step) const {
  StepRange range{schedule_.first_step, count_of(schedule_.timesteps)};
  if (is_comfyuis(config_.sampler) && switch_step_ > range.first)
    (step < switch_step_ ? range.end : range.first) = switch_step_;
  return range;
}

void Solver::mix_in(std::span<const float> clean, std::span<float> noise) const {
  const float sigma = schedule_.sigmas[schedule_.first_step];
  for (std::size_t i = 0; i < noise.size(); ++i)
    noise[i] = sigma * noise[i] + (1 - sigma) * clean[i];
}

void Solver::guess_clean(int step, std::span<const float> velocity, std::span<float> sample) const {
  const bool is_ddim = config_.sampler == Sampler::ddim;
  const double share =
      is_ddim ? schedule_.signal_shares[static_cast<int>(schedule_.timesteps[step])] : 1;
  const double signal = std::sqrt(share);
  const double noise = is_ddim ? std::sqrt(1 - share) : schedule_.sigmas[step];
  for (std::size_t i = 0; i < sample.size(); ++i)
    sample[i] = static_cast<float>(signal * sample[i] - noise * velocity[i]);
}

// The sound has its own schedule. Over its share of the noise, it is a flow on the picture's.
void Solver::advance(int step, std::span<const float> velocity, Latents& latents) {
  const std::span<float> audio = latents.audio();
  if (audio.empty()) {
    advance_on_one_schedule(step, velocity, latents);
    return;
  }
  const double share = config_.audio_share(schedule_.sigmas[step]);
  const double gain = 1 / config_.audio_share(0) - 1;
  std::vector<float> carried(velocity.begin(), velocity.end());
  const std::span<float> own = std::span(carried).last(audio.size());
  for (std::size_t i = 0; i < audio.size(); ++i) {
    own[i] =
        static_cast<float>(own[i] - gain * (audio[i] - share * schedule_.sigmas[step] * own[i]));
    audio[i] = static_cast<float>(audio[i] / share);
  }
  advance_on_one_schedule(step, carried, latents);
  const double next = config_.audio_share(
      step + 1 < count_of(schedule_.timesteps) ? schedule_.sigmas[step + 1] : 0);
  for (float& value : audio) value = static_cast<float>(value * next);
}

void Solver::advance_on_one_schedule(int step, std::span<const float> velocity, Latents& latents) {
  const std::span<float> sample = latents.values();
  history_.resize(history_samples() * sample.size());
  switch (config_.sampler) {
    case Sampler::unipc:
    case Sampler::uni_pc:
      advance_unipc(step, velocity, sample);
      break;
    case Sampler::dpmpp_2m:
    case Sampler::res_multistep:
      advance_two_step(step, velocity, sample);
      break;
    case Sampler::lcm:
      advance_lcm(step, velocity, latents);
      break;
    case Sampler::ddim:
      advance_ddim(step, velocity, sample);
      break;
    case Sampler::euler:
    case Sampler::euler_even:
      const float change = schedule_.sigmas[step + 1] - schedule_.sigmas[step];
      for (std::size_t i = 0; i < sample.size(); ++i) sample[i] += change * velocity[i];
  }
}

void Solver::advance_ddim(int step, std::span<const float> velocity,
                          std::span<float> sample) const {
  // The target need not be the next step's timestep.
  const auto from = static_cast<int>(schedule_.timesteps[step]);
  const int to = from - config_.training_steps / count_of(schedule_.timesteps);
  const double turn = std::acos(std::sqrt(schedule_.signal_shares[from])) -
                      std::acos(std::sqrt(to >= 0 ? schedule_.signal_shares[to] : 1));
  const double keep = std::cos(turn);
  const double move = std::sin(turn);
  for (std::size_t i = 0; i < sample.size(); ++i)
    sample[i] = static_cast<float>(keep * sample[i] - move * velocity[i]);
}

// The fresh noise is that of ComfyUI on the CPU, which draws it from the next seed.
void Solver::advance_lcm(int step, std::span<const float> velocity, Latents& latents) const {
  const std::span<float> sample = latents.values();
  guess_clean(step, velocity, sample);
  const float sigma = schedule_.sigmas[step + 1];
  if (sigma == 0) return;
  Latents noise = latents;
  noise.draw_noise(seed_ + 1, step - range_around(step).first);
  for (std::size_t i = 0; i < sample.size(); ++i)
    sample[i] = sigma * noise.values()[i] + (1 - sigma) * sample[i];
}

// Euler's step, and a term for how the clean sample has moved since the step before.
void Solver::advance_two_step(int step, std::span<const float> velocity, std::span<float> sample) {
  const std::vector<float>& sigmas = schedule_.sigmas;
  const double sigma = sigmas[step];
  const double kept = sigmas[step + 1] / sigma;
  double gain = 0;
  if (step > range_around(step).first && kept > 0) {
    const double h = -std::log(kept);
    gain = (config_.sampler == Sampler::dpmpp_2m ? (1 - kept) * h / 2 : h - (1 - kept)) /
           std::log(sigmas[step - 1] / sigma);
  }
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const double clean = sample[i] - sigma * velocity[i];
    sample[i] =
        static_cast<float>(kept * sample[i] + (1 - kept) * clean + gain * (clean - history_[i]));
    history_[i] = static_cast<float>(clean);
  }
}

// The history has the last step's start, and then the clean samples, the latest first.
void Solver::advance_unipc(int step, std::span<const float> velocity, std::span<float> sample) {
  const StepRange range = range_around(step);
  const bool is_comfyui = is_comfyuis(config_.sampler);
  const UniPc method{schedule_.sigmas, range,
                     is_comfyui ? std::clamp(range.end - range.first - 1, 1, 3) : config_.order,
                     is_comfyui};
  const bool is_first = step == range.first;
  const UniPcUpdate correct = is_first ? UniPcUpdate() : method.update(step - 1, true);
  const UniPcUpdate predict = method.update(step, false);
  const double sigma = schedule_.sigmas[step];
  // ComfyUI's stops short of 0, and then makes up for the signal that is missing.
  const double scale =
      step + 1 == count_of(schedule_.timesteps) ? 1 / (1.0 - schedule_.sigmas.back()) : 1;
  const std::size_t size = sample.size();
  const int kept = history_samples() - 1;
#pragma omp parallel for if (size > 100'000)
  for (std::size_t i = 0; i < size; ++i) {
    float* const cleans = &history_[size + i];
    const double clean = sample[i] - sigma * velocity[i];
    double start = is_first ? sample[i] : correct.start * history_[i] + correct.arrival * clean;
    double next = 0;
    for (int back = kept - 1; back >= 0; --back) {
      start += correct.cleans[back] * cleans[back * size];
      cleans[back * size] = back > 0 ? cleans[(back - 1) * size] : static_cast<float>(clean);
      next += predict.cleans[back] * cleans[back * size];
    }
    sample[i] = static_cast<float>(scale * (predict.start * start + next));
    history_[i] = static_cast<float>(start);
  }
}

void apply_guidance(std::span<float> prompted, std::span<const float> unprompted, double guidance) {
  const auto scale = static_cast<float>(guidance);
#pragma omp parallel for simd if (parallel : prompted.size() > 100'000)
  for (std::size_t i = 0; i < prompted.size(); ++i) {
    prompted[i] = unprompted[i] + scale * (prompted[i] - unprompted[i]);
  }
}

}  // namespace sparsp
