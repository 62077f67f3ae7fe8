#include "ui/jobs/clip.hpp"

#include "sparsp/video.hpp"

namespace sparsp::ui {
namespace {

QImage read_frame(const Job& job, int index, QImage::Format format) {
  const QImage frame(job.frame_file(index));
  if (frame.size() !=
      QSize(job.settings.request.width.value_or(0), job.settings.request.height.value_or(0))) {
    throw std::runtime_error((job.frame_file(index) + " is missing or damaged").toStdString());
  }
  return frame.convertToFormat(format);
}

}  // namespace

Clip load_clip(const Job& job) {
  const Request& request = job.settings.request;
  Clip clip{
      QString("%1 (seed %2)")
          .arg(QString::fromStdString(request.prompt).simplified(), QString::number(request.seed)),
      std::max(request.fps.value_or(1), 1)};
  for (int index = 0; index < request.frames.value_or(0); ++index)
    clip.frames.push_back(read_frame(job, index, QImage::Format_RGBX8888));
  return clip;
}

void export_clip(const Job& job, const QString& file, const QString& codec) {
  const Request& request = job.settings.request;
  VideoWriter writer(path_of(file),
                     {request.width.value_or(0), request.height.value_or(0),
                      request.fps.value_or(0), codec.toStdString(), job.comment.toStdString()});
  for (int index = 0; index < request.frames.value_or(0); ++index) {
    // Widths are multiples of 4, so rows have no padding.
    const QImage frame = read_frame(job, index, QImage::Format_RGB888);
    writer.write({frame.constBits(), static_cast<std::size_t>(frame.sizeInBytes())});
  }
  writer.finish();
}

}  // namespace sparsp::ui
