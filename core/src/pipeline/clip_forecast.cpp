#include "sparsp/clip_forecast.hpp"

#include "memory/memory_planner.hpp"
#include "models/description.hpp"
#include "models/families.hpp"
#include "models/nominal_model.hpp"
#include "pipeline/prediction.hpp"
#include "request/presets.hpp"
#include "sparsp/errors.hpp"

namespace sparsp {
namespace {

std::vector<DeviceInfo> imagined_cards(const Topology& topology) {
  constexpr std::size_t kUsualContextBytes = std::size_t{520} << 20U;
  std::vector<DeviceInfo> cards;
  cards.reserve(topology.ranks.size());
  for (const RankSpeed& rank : topology.ranks) {
    cards.push_back({.card = count_of(cards),
                     .flops = rank.flops,
                     .link_bytes_per_second = rank.link_bytes_per_second,
                     .int8_speedup = rank.int8_speedup,
                     .context_bytes = std::min<std::size_t>(kUsualContextBytes, rank.memory_bytes),
                     .memory_bytes = rank.memory_bytes});
  }
  return cards;
}

std::string bottleneck_of(const FittedRun& run) {
  const ClipTime& time = run.time;
  // A link that adds this much to the steps is what a user can change most cheaply.
  constexpr double kNotableWait = 0.25;
  const std::array parts{
      std::pair(time.computing, "computing the steps"),
      std::pair(time.waiting_for_links / kNotableWait,
                run.plan.streamed_bytes > 0 ? "streaming the weights" : "the links"),
      std::pair(time.loading + time.changing_experts, "loading the weights"),
      std::pair(time.encoding, "reading the prompt"), std::pair(time.decoding, "decoding")};
  return std::ranges::max(parts, {}, [](const auto& part) { return part.first; }).second;
}

}  // namespace

bool is_described_alone(const std::string& model) { return is_nominal(model); }

ClipForecast forecast_clip(const RunSettings& settings, const Topology& cards) {
  const std::unique_ptr<VideoModel> model = is_nominal(settings.model)
                                                ? open_nominal(settings.model)
                                                : open_model(settings.model, settings.files);
  read_description(settings.model, model->info);
  Request request = settings.request;
  // Any picture takes as long as another.
  if (!request.image && model->info.image_use == ImageUse::required) {
    CompletedRequest sized{request};
    const VideoSize size(sized, defaults_for(request, model->info.defaults, model->architecture),
                         model->architecture);
    request.image = std::make_shared<Image>(
        Image{size.width, size.height,
              std::vector<std::uint8_t>(std::size_t{3} * size.width * size.height)});
  }
  if (!request.last_image && model->info.last_image_use == ImageUse::required)
    request.last_image = request.image;
  const ResolvedRequest resolved(*model, request);
  const TransformerSizes& sizes = model->architecture.sizes;
  ClipForecast result{workload_of(model->info.name, sizes, resolved.prompts[0].joint_tokens,
                                  resolved.size, resolved.completed.request)};
  result.workload.precision = precision_for(request.speed, settings.hardware.precision);
  if (count_of(cards.ranks) > kMostRanks) {
    result.obstacle = "a run takes up to " + std::to_string(kMostRanks) + " ranks";
    return result;
  }
  Runtime runtime(imagined_cards(cards), 0, cards, sizes.on_gpu(result.workload.precision));
  runtime.max_memory_bytes = settings.hardware.max_memory_bytes;
  runtime.may_leave_cards_out = true;
  try {
    const FittedRun run =
        MemoryPlanner(*model, runtime, runtime.all_cards(), false).fit(resolved, true, false);
    result.prediction = {run.plan, stage_seconds(run.time), run.plan.notes};
    result.bottleneck = bottleneck_of(run);
  } catch (const InvalidArgument& refusal) {
    result.obstacle = refusal.what();
  }
  return result;
}

}  // namespace sparsp
