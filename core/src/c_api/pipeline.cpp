#include "sparsp/pipeline.hpp"

#include "c_api/named_options.hpp"
#include "sparsp/hub.hpp"
#include "support/c_guard.hpp"
#include "support/image_limit.hpp"

struct sparsp_pipeline {
  sparsp::Model model;
  sparsp::Pipeline pipeline;
  std::string report;
};

namespace sparsp {
namespace {

Request request_from(NamedOptions options, const sparsp_image* image) {
  RunSettings settings;
  options.take_scope(Option::Scope::request, settings);
  Request& request = settings.request;
  options.require_all_taken();
  if (image == nullptr) return request;
  const std::int64_t pixels = std::int64_t{image->width} * image->height;
  require(image->width > 0 && image->height > 0 && pixels <= kMostPixels,
          "an image cannot have {}x{} pixels", image->width, image->height);
  const std::uint8_t* rgb = non_null(image->rgb, "the image's rgb");
  request.image =
      std::make_shared<Image>(Image{image->width, image->height, {rgb, rgb + 3 * pixels}});
  return request;
}

Callbacks callbacks_from(const sparsp_callbacks* given, const Request& completed) {
  const sparsp_callbacks own = callbacks_as_given(given);
  Callbacks callbacks;
  if (own.on_progress != nullptr) {
    callbacks.on_progress = [own](const Progress& progress) {
      cancel_if(own.on_progress(own.user, static_cast<sparsp_stage>(progress.stage), progress.done,
                                progress.total));
    };
  }
  if (own.on_frame != nullptr) {
    callbacks.on_frame = [own, count = completed.frames.value_or(0),
                          fps = completed.fps.value_or(0)](const Frame& frame) {
      const sparsp_frame plain{
          {frame.width, frame.height, frame.rgb.data()}, frame.index, count, fps};
      cancel_if(own.on_frame(own.user, &plain));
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
    return std::make_unique<sparsp_pipeline>(sparsp_pipeline{opened, {opened, settings.hardware}});
  });
}

void sparsp_pipeline_close(sparsp_pipeline* pipeline) { delete pipeline; }

sparsp_status sparsp_generate(sparsp_pipeline* pipeline, const char* const* options,
                              const sparsp_image* first_frame, const sparsp_callbacks* callbacks) {
  using namespace sparsp;
  return guarded([&] {
    non_null(pipeline, "the pipeline")->report.clear();
    const Request request = request_from(NamedOptions(options), first_frame);
    const Callbacks own = callbacks_from(callbacks, pipeline->model.complete(request).request);
    pipeline->report = report_as_json(pipeline->pipeline.generate(request, own));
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

const char* sparsp_report(const sparsp_pipeline* pipeline) {
  return pipeline == nullptr ? "" : pipeline->report.c_str();
}
