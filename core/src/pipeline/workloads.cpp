#include "models/description.hpp"
#include "models/families.hpp"
#include "request/presets.hpp"
#include "request/resolved_request.hpp"
#include "sparsp/forecast.hpp"

namespace sparsp {

std::vector<std::string> workload_names() { return known_size_names(); }

Workload describe_workload(const std::string& model, const Request& request) {
  const Architecture architecture = architecture_named(model);
  ModelInfo info{.name = model, .defaults = architecture.defaults};
  if (std::ranges::count(known_size_names(), model) == 0) {
    info.name = name_of_folder(model);
    read_description(model, info);
  }
  CompletedRequest completed{request, {}};
  const VideoSize size(completed, defaults_for(request, info.defaults, architecture), architecture);
  Workload workload = workload_of(info.name, architecture.sizes, architecture.joint_text_tokens,
                                  size, completed.request);
  workload.precision = precision_for(request.speed, Precision::automatic);
  return workload;
}

}  // namespace sparsp
