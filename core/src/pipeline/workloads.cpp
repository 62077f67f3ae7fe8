#include <fmt/format.h>

#include "pipeline/description.hpp"
#include "pipeline/job.hpp"
#include "sparsp/forecast.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

struct KnownSize {
  std::string_view name;
  int heads, layers, mlp_width, text_tokens;
  int width, height, frames;
  double guidance;
};

constexpr std::array kKnownSizes{
    KnownSize{"wan-1.3b-480p", 12, 30, 8960, 0, 832, 480, 81, 5},
    KnownSize{"wan-14b-480p", 40, 40, 13824, 0, 832, 480, 81, 5},
    KnownSize{"wan-14b-720p", 40, 40, 13824, 0, 1280, 720, 81, 5},
    KnownSize{"hunyuan-720p", 24, 60, 12288, 256, 1280, 720, 129, 1},
};

}  // namespace

std::vector<std::string> workload_names() {
  std::vector<std::string> names;
  names.reserve(kKnownSizes.size());
  for (const KnownSize& size : kKnownSizes) names.emplace_back(size.name);
  return names;
}

Workload describe_workload(const std::string& model, const Request& request) {
  Workload workload{.name = model, .sparsity = request.sparsity};
  ModelInfo info{.defaults = wan::default_request()};
  Axes stride{4, 16, 16};
  const auto* known = std::ranges::find(kKnownSizes, model, &KnownSize::name);
  if (known != kKnownSizes.end()) {
    workload.heads = known->heads;
    workload.layers = known->layers;
    workload.mlp_width = known->mlp_width;
    workload.text_tokens = known->text_tokens;
    info.defaults.width = known->width;
    info.defaults.height = known->height;
    info.defaults.frames = known->frames;
    info.defaults.guidance = known->guidance;
  } else {
    std::error_code error;
    require(std::filesystem::is_directory(model, error),
            "{} is neither a model folder nor one of {}", model, fmt::join(workload_names(), ", "));
    const wan::Configs configs(model);
    workload.heads = configs.transformer.heads;
    workload.head_size = configs.transformer.head_size;
    workload.layers = configs.transformer.layers;
    workload.mlp_width = configs.transformer.mlp_width;
    stride = configs.token_stride();
    read_description(model, info);
    workload.name = info.name;
  }
  CompletedRequest completed{request, {}};
  const VideoSize size(completed, info.defaults, stride);
  workload.grid = size.grid;
  workload.steps = size.steps;
  workload.is_guided = size.is_guided();
  return workload;
}

}  // namespace sparsp
