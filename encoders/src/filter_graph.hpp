#pragma once

#include "ffmpeg.hpp"

namespace sparsp::ffmpeg {

constexpr const char* kExactScaling = "flags=bicubic+accurate_rnd+full_chroma_int+full_chroma_inp";

/// Converts the colours of frames.
class FilterGraph {
 public:
  /// `filters` is in FFmpeg's syntax.
  FilterGraph(int width, int height, int pixel_format, int fps, const std::string& filters);

  /// Takes the frame's pixels. Null says that no more will come.
  void push(AVFrame* frame);
  /// Null if no frame is ready.
  [[nodiscard]] Picture pull();

 private:
  Owned<AVFilterGraph, avfilter_graph_free> graph_;
  AVFilterContext* source_ = nullptr;
  AVFilterContext* sink_ = nullptr;
};

}  // namespace sparsp::ffmpeg
