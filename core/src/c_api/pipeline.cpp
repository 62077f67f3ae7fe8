#include "sparsp/pipeline.hpp"

#include <nlohmann/json.hpp>

#include "c_api/named_options.hpp"
#include "sparsp/hub.hpp"
#include "support/c_guard.hpp"
#include "support/image_limit.hpp"

struct sparsp_pipeline {
  sparsp::Model model;
  sparsp::Pipeline pipeline;
  std::string info;
  std::string report;
};

namespace sparsp {
namespace {

using OrderedJson = nlohmann::ordered_json;

Image image_from(const sparsp_image& image) {
  const std::int64_t pixels = std::int64_t{image.width} * image.height;
  require(image.width > 0 && image.height > 0 && pixels <= kMostPixels,
          "an image cannot have {}x{} pixels", image.width, image.height);
  const std::uint8_t* rgb = non_null(image.rgb, "the image's rgb");
  return {image.width, image.height, {rgb, rgb + 3 * pixels}};
}

Request request_from(NamedOptions options, const sparsp_inputs& inputs) {
  RunSettings settings;
  options.take_scope(Option::Scope::request, settings);
  Request& request = settings.request;
  options.require_all_taken();
  if (inputs.first_frame != nullptr)
    request.image = std::make_shared<Image>(image_from(*inputs.first_frame));
  if (inputs.last_frame != nullptr)
    request.last_image = std::make_shared<Image>(image_from(*inputs.last_frame));
  if (inputs.video == nullptr) return request;
  SourceVideo video;
  for (int frame = 0; frame < inputs.video_frames; ++frame)
    video.frames.push_back(image_from(inputs.video[frame]));
  request.video = std::make_shared<SourceVideo>(std::move(video));
  return request;
}

std::string info_as_json(const ModelInfo& info) {
  constexpr std::array kImageUses{"none", "optional", "required"};
  OrderedJson defaults =
      OrderedJson::parse(request_as_json({}, info.defaults, Precision::automatic));
  for (const char* key : {"version", "generator", "model"}) defaults.erase(key);
  return OrderedJson{{"name", info.name},
                     {"family", info.family},
                     {"note", info.note},
                     {"example_prompt", info.example_prompt},
                     {"start_image", kImageUses.at(static_cast<std::size_t>(info.image_use))},
                     {"last_image", kImageUses.at(static_cast<std::size_t>(info.last_image_use))},
                     {"sample_rate", info.sample_rate},
                     {"warnings", info.warnings},
                     {"defaults", defaults}}
      .dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

std::string report_with_request(const Report& report, const sparsp_pipeline& made_by,
                                const Request& completed) {
  OrderedJson document = OrderedJson::parse(report_as_json(report));
  document["request"] = OrderedJson::parse(
      request_as_json(made_by.model.info(), completed, made_by.pipeline.precision(completed)));
  return document.dump();
}

Callbacks callbacks_from(const sparsp_callbacks* given, const Request& completed) {
  const sparsp_callbacks own = as_given(given);
  Callbacks callbacks;
  if (own.on_progress != nullptr) {
    callbacks.on_progress = [own](const Progress& progress) {
      cancel_if(own.on_progress(own.user, static_cast<sparsp_stage>(progress.stage), progress.done,
                                progress.total));
    };
  }
  for (const auto& [given_one, made] :
       {std::pair(own.on_frame, &callbacks.on_frame), {own.on_preview, &callbacks.on_preview}}) {
    if (given_one == nullptr) continue;
    *made = [user = own.user, show = given_one, count = completed.frames.value_or(0),
             fps = completed.fps.value_or(0)](const Frame& frame) {
      const sparsp_frame plain{
          {frame.width, frame.height, frame.rgb.data()}, frame.index, count, fps};
      cancel_if(show(user, &plain));
    };
  }
  if (own.on_span != nullptr) {
    callbacks.on_telemetry = [own](const Telemetry& events) {
      for (const Span& span : events.spans) {
        const sparsp_span plain{span.begin_seconds, span.end_seconds,
                                span.bytes,         span.rank,
                                span.peer,          span.step,
                                span.pass,          span.layer,
                                name_of(span.lane), name_of(span.activity)};
        cancel_if(own.on_span(own.user, &plain));
      }
    };
  }
  if (own.should_cancel != nullptr)
    callbacks.should_cancel = [own] { return own.should_cancel(own.user) != 0; };
  if (own.on_sound != nullptr) {
    callbacks.on_sound = [own](const Sound& sound) {
      cancel_if(own.on_sound(own.user, sound.left.data(), sound.right.data(), sound.left.size(),
                             sound.sample_rate));
    };
  }
  if (own.on_warning != nullptr) {
    callbacks.on_warning = [own](const std::string& warning) {
      cancel_if(own.on_warning(own.user, warning.c_str()));
    };
  }
  return callbacks;
}

}  // namespace
}  // namespace sparsp

sparsp_status sparsp_pipeline_open(const char* model, const char* const* options,
                                   sparsp_pipeline** pipeline) {
  using namespace sparsp;
  return open_guarded(pipeline, [&] {
    NamedOptions named(options);
    RunSettings settings;
    named.take_scope(Option::Scope::model, settings);
    named.take_scope(Option::Scope::hardware, settings);
    named.require_all_taken();
    const std::filesystem::path path = model == nullptr ? demo_model() : locate_model(model);
    const Model opened(path, locate_files(path, settings.files));
    return std::make_unique<sparsp_pipeline>(
        sparsp_pipeline{opened, {opened, settings.hardware}, info_as_json(opened.info())});
  });
}

void sparsp_pipeline_close(sparsp_pipeline* pipeline) { delete pipeline; }

sparsp_status sparsp_generate(sparsp_pipeline* pipeline, const char* const* options,
                              const sparsp_image* first_frame, const sparsp_callbacks* callbacks) {
  const sparsp_inputs inputs{sizeof inputs, first_frame};
  return sparsp_generate_from(pipeline, options, &inputs, callbacks);
}

sparsp_status sparsp_generate_from(sparsp_pipeline* pipeline, const char* const* options,
                                   const sparsp_inputs* inputs, const sparsp_callbacks* callbacks) {
  using namespace sparsp;
  return guarded([&] {
    non_null(pipeline, "the pipeline")->report.clear();
    const Request request = request_from(NamedOptions(options), as_given(inputs));
    const Request completed = pipeline->model.complete(request).request;
    const Report report =
        pipeline->pipeline.generate(request, callbacks_from(callbacks, completed));
    pipeline->report = report_with_request(report, *pipeline, completed);
  });
}

sparsp_status sparsp_predict(sparsp_pipeline* pipeline, const char* const* options,
                             const sparsp_inputs* inputs) {
  using namespace sparsp;
  return guarded([&] {
    non_null(pipeline, "the pipeline")->report.clear();
    const Request request = request_from(NamedOptions(options), as_given(inputs));
    const Prediction prediction =
        pipeline->pipeline.predict(request, {.on_frame = [](const Frame&) {}});
    pipeline->report =
        report_with_request({.seconds = prediction.seconds, .warnings = prediction.warnings},
                            *pipeline, pipeline->model.complete(request).request);
  });
}

sparsp_status sparsp_decode(sparsp_pipeline* pipeline, const char* latents_file,
                            const sparsp_callbacks* callbacks) {
  using namespace sparsp;
  return guarded([&] {
    non_null(pipeline, "the pipeline")->report.clear();
    const Request request = pipeline->model.request_for(non_null(latents_file, "the file's name"));
    pipeline->report =
        report_as_json(pipeline->pipeline.decode(latents_file, callbacks_from(callbacks, request)));
  });
}

const char* sparsp_model_info(const sparsp_pipeline* pipeline) {
  return pipeline == nullptr ? "" : pipeline->info.c_str();
}

const char* sparsp_report(const sparsp_pipeline* pipeline) {
  return pipeline == nullptr ? "" : pipeline->report.c_str();
}
