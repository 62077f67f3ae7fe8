#include "documents.hpp"

#include "sparsp/names.hpp"
#include "support/json.hpp"

namespace sparsp::cli {

Document describe_request(const ModelInfo& model, const Request& request, Precision precision) {
  return Document::parse(request_as_json(model, request, precision));
}

Document request_in(const VideoFileInfo& video) {
  const std::string& comment = video.settings.comment;
  try {
    return parse_json(comment, "the comment").contains("generator") ? Document::parse(comment)
                                                                    : Document();
  } catch (const InvalidArgument&) {
    return nullptr;
  }
}

Document describe_run(const Report& report, double total_seconds) {
  Document document = Document::parse(report_as_json(report));
  document["seconds"]["total"] = total_seconds;
  return document;
}

Document describe_setting(const ModelInfo& model, const CompletedRequest& completed,
                          const Pipeline& pipeline) {
  const Request& request = completed.request;
  const Document files = describe_run({.files = completed.files, .loras = model.loras}, 0);
  return {{"request", describe_request(model, request, pipeline.precision(request))},
          {"devices", pipeline.device_names()},
          {"transport", pipeline.transport_name()},
          {"strategy", name_of(request.strategy)},
          {"files", files["files"]},
          {"loras", files["loras"]}};
}

Document describe_memory(const MemoryPlan& plan) {
  Document cards = Document::array();
  for (const CardMemory& card : plan.cards) {
    cards.push_back({{"name", card.name},
                     {"peak_bytes", card.peak_bytes()},
                     {"limit_bytes", card.limit_bytes},
                     {"library_bytes", card.library_bytes},
                     {"encode_bytes", card.encode_bytes},
                     {"denoise_bytes", card.denoise_bytes},
                     {"decode_bytes", card.decode_bytes},
                     {"streamed_bytes", card.streamed_bytes},
                     {"takes_steps", card.takes_steps},
                     {"decodes", card.decodes}});
  }
  return {{"cards", cards},
          {"host_bytes", plan.host_bytes},
          {"pinned_bytes", plan.pinned_bytes},
          {"host_limit_bytes", plan.host_limit_bytes},
          {"resident_bytes", plan.resident_bytes},
          {"streamed_bytes", plan.streamed_bytes},
          {"pieces", plan.pieces},
          {"decoding_rounds", plan.decoding_rounds},
          {"keeps_weights", plan.keeps_weights}};
}

}  // namespace sparsp::cli
