#include "filter_graph.hpp"

extern "C" {
#include <libavfilter/buffersink.h>
#include <libavfilter/buffersrc.h>
}

#include <fmt/core.h>

namespace sparsp::ffmpeg {

FilterGraph::FilterGraph(int width, int height, int pixel_format, int fps,
                         const std::string& filters)
    : graph_(allocated(avfilter_graph_alloc())) {
  const std::string whole = fmt::format(
      "buffer@in=video_size={}x{}:pix_fmt={}:time_base=1/{}:pixel_aspect=1/1,{},buffersink@out",
      width, height, pixel_format, fps, filters);
  check(avfilter_graph_parse_ptr(graph_.get(), whole.c_str(), nullptr, nullptr, nullptr),
        "set up colour conversion");
  check(avfilter_graph_config(graph_.get(), nullptr), "set up colour conversion");
  source_ = allocated(avfilter_graph_get_filter(graph_.get(), "buffer@in"));
  sink_ = allocated(avfilter_graph_get_filter(graph_.get(), "buffersink@out"));
}

void FilterGraph::push(AVFrame* frame) {
  check(av_buffersrc_add_frame(source_, frame), "convert a frame");
}

Picture FilterGraph::pull() {
  Picture frame(allocated(av_frame_alloc()));
  const int status = av_buffersink_get_frame(sink_, frame.get());
  if (is_drained(status)) return nullptr;
  check(status, "convert a frame");
  return frame;
}

}  // namespace sparsp::ffmpeg
