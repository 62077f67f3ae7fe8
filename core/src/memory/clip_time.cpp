#include "memory/clip_time.hpp"

namespace sparsp {
namespace {

/// From the page cache or a fast disk, with the conversion.
constexpr double kReadBytesPerSecond = 5e9;
/// Of a card's rate, what a VAE's convolutions reach with the norms between them.
constexpr double kShareForConvolutions = 0.4;
/// For cuBLAS and cuDNN to load.
constexpr double kLibrariesStartSeconds = 1.2;
/// The sampler's work, and the latents' way to and from the ranks.
constexpr double kHostSecondsAValue = 8e-9;

/// Slices share their card's link.
double link_rate_of(const Runtime& runtime, int card) {
  const std::vector<Device*>& ranks = runtime.fabric->devices();
  double rate = 0;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank] != nullptr && runtime.devices.card_of(*ranks[rank]) == card)
      rate += runtime.fabric->topology().ranks[rank].link_bytes_per_second;
  }
  return rate;
}

double upload_seconds(const Runtime& runtime, int card, double bytes) {
  return bytes / std::min(kReadBytesPerSecond, link_rate_of(runtime, card));
}

/// No value crosses the link in more than two bytes.
double bytes_to_load(const WeightSet& expert) {
  std::size_t bytes = 0;
  for (const auto& [name, tensor] : expert.tensors())
    bytes += std::min<std::size_t>(tensor.bytes.size(), 2 * element_count(tensor.shape));
  return static_cast<double>(bytes);
}

}  // namespace

double encoding_seconds(const VideoModel& model, const Runtime& runtime, const StageNeed& need,
                        int card) {
  double bytes = 0;
  for (const ModelPart& part : model.info.parts) {
    if (part.name.find("encoder") != std::string::npos)
      bytes += static_cast<double>(part.parameters * size_of(runtime.arithmetic.type));
  }
  const double starting = runtime.devices.whole->is_cpu() ? 0 : kLibrariesStartSeconds;
  return starting + upload_seconds(runtime, card, bytes) +
         need.flops[0] / (kShareForConvolutions * runtime.devices.wholes()[card]->info().flops);
}

double decoding_seconds(const Runtime& runtime, const StageNeed& need) {
  double slowest = 0;
  for (std::size_t card = 0; card < need.flops.size(); ++card)
    slowest = std::max(slowest, need.flops[card] / (kShareForConvolutions *
                                                    runtime.devices.wholes()[card]->info().flops));
  return slowest;
}

double streaming_seconds(const VideoModel& model, const Runtime& runtime, const StageNeed& need) {
  double slowest = 0;
  for (int card = 0; card < count_of(need.streamed_bytes); ++card)
    slowest = std::max(
        slowest, static_cast<double>(need.streamed_bytes[card]) / link_rate_of(runtime, card));
  return slowest / model.architecture.sizes.layers;
}

ClipTime time_of_steps(const VideoModel& model, const Runtime& runtime,
                       const ResolvedRequest& resolved, const StepsWay& way, const StageNeed& need,
                       std::span<const RankGroup> groups, double prefetched_share) {
  const RankGroup slowest = std::ranges::max(groups, {}, &RankGroup::layer_seconds);
  const int layers = resolved.shape.layers;
  const double passes = 1.0 * (resolved.size.steps - resolved.schedule.first_step) *
                        count_of(resolved.prompts) / count_of(groups);
  const double values =
      1.0 * volume_of(resolved.shape.grid) * model.architecture.latents.token_values();
  ClipTime time{
      .computing = passes * (layers * slowest.computing_seconds + values * kHostSecondsAValue),
      .waiting_for_links = passes * layers * (slowest.layer_seconds - slowest.computing_seconds)};
  const double expert_bytes = bytes_to_load(model.experts[0]);
  for (const int card : way.cards) {
    // Streamed weights are left in their files, or else come back from being converted.
    const auto streamed = static_cast<double>(need.streamed_bytes[card]);
    const double bytes =
        std::max(0.0, expert_bytes + (need.converted_bytes > 0 ? streamed : -streamed));
    // A piece is converted before the next one is sent.
    time.loading =
        std::max(time.loading, bytes / kReadBytesPerSecond + bytes / link_rate_of(runtime, card));
  }
  if (model.experts.size() > 1) {
    // The rest loads during the first expert's last pass, when the link has time.
    const double pass = layers * slowest.layer_seconds;
    const double hidden = std::min(prefetched_share * time.loading + pass, passes / 2 * pass);
    // Between cards, attention wants the same link, and with streamed weights none of it is left.
    const double share_of_link = way.cards.size() == 1 ? 0.9 : way.streaming_seconds > 0 ? 0 : 0.5;
    time.changing_experts = time.loading - share_of_link * std::min(hidden, time.loading);
  }
  return time;
}

}  // namespace sparsp
