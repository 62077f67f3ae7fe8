#include "ui/jobs/clip.hpp"

#include <algorithm>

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

void require_unused(const std::filesystem::path& output, const Job& job) {
  std::vector inputs{job.settings.image, job.settings.model};
  for (const Lora& lora : job.settings.files.loras) inputs.push_back(lora.file);
  std::error_code error;
  const auto is_output = [&](const auto& input) { return equivalent(input, output, error); };
  if (std::ranges::any_of(inputs, is_output))
    throw std::runtime_error(output.string() + " is an input of a video; choose another name");
  if (equivalent(weakly_canonical(output, error).parent_path(), path_of(job.frame_folder()), error))
    throw std::runtime_error(output.string() + " is among Studio's frames; choose another folder");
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

QString export_clip(const Job& job, const QString& file, const QString& codec,
                    const std::vector<Job>& jobs) {
  const Request& request = job.settings.request;
  for (const auto& output : video_files(path_of(file), request.frames.value_or(0))) {
    for (const Job& user : jobs) require_unused(output, user);
  }
  VideoWriter writer(path_of(file),
                     {request.width.value_or(0), request.height.value_or(0),
                      request.fps.value_or(0), codec.toStdString(), job.comment.toStdString()});
  for (int index = 0; index < request.frames.value_or(0); ++index) {
    // Widths are multiples of 4, so rows have no padding.
    const QImage frame = read_frame(job, index, QImage::Format_RGB888);
    writer.write({frame.constBits(), static_cast<std::size_t>(frame.sizeInBytes())});
  }
  return name_of_path(writer.finish());
}

}  // namespace sparsp::ui
