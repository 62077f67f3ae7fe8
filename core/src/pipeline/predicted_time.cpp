#include "pipeline/predicted_time.hpp"

#include "sparsp/forecast.hpp"

namespace sparsp {

StageSeconds predict_seconds(const VideoModel& model, const Runtime& runtime,
                             const ResolvedRequest& resolved, const FittedRun& fitted, int steps) {
  constexpr double kReadBytesPerSecond = 5e9;  // from the page cache, or a fast disk
  const Request& request = resolved.completed.request;
  const TransformerSizes& sizes = model.architecture.sizes;
  const Topology& topology = runtime.fabric->topology();
  Workload workload =
      workload_of(model.info.name, sizes, resolved.prompts[0].joint_tokens, resolved.size, request);
  workload.precision = runtime.arithmetic.precision();
  const Forecast run = forecast(workload, topology, request.strategy);
  const int passes = resolved.size.is_guided && !run.guidance_split ? 2 : 1;
  const double streaming = passes * static_cast<double>(fitted.plan.streamed_bytes) /
                           topology.ranks[0].link_bytes_per_second;
  double encoder_bytes = 0;
  for (const ModelPart& part : model.info.parts) {
    if (part.name.find("encoder") != std::string::npos)
      encoder_bytes += static_cast<double>(part.parameters * size_of(runtime.arithmetic.type));
  }
  const double flops = runtime.devices.whole->info().flops;
  return {
      encoder_bytes / kReadBytesPerSecond + fitted.encoding.flops / flops,
      static_cast<double>(fitted.plan.resident_bytes * model.experts.size()) / kReadBytesPerSecond,
      steps * std::max(run.seconds_per_step, streaming), fitted.decoding.flops / flops};
}

}  // namespace sparsp
