#include "ui/jobs/clip.hpp"

#include <QDataStream>
#include <QFile>
#include <QSaveFile>
#include <algorithm>

#include "sparsp/video.hpp"

namespace sparsp::ui {
namespace {

constexpr int kSoundVersion = QDataStream::Qt_6_0;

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

void save_sound(const Job& job, const Sound& sound) {
  QSaveFile file(job.sound_file());
  if (file.open(QIODevice::WriteOnly)) {
    QDataStream stream(&file);
    stream.setVersion(kSoundVersion);
    stream << sound.sample_rate << QList<float>(sound.left.begin(), sound.left.end())
           << QList<float>(sound.right.begin(), sound.right.end());
  }
  if (!file.commit())
    throw std::runtime_error(
        ("cannot write " + job.sound_file() + "; is the disk full?").toStdString());
}

QString export_clip(const Job& job, const QString& file, const QString& codec,
                    const std::vector<Job>& jobs) {
  const Request& request = job.settings.request;
  for (const auto& output : video_files(path_of(file), request.frames.value_or(0))) {
    for (const Job& user : jobs) require_unused(output, user);
  }
  int sample_rate = 0;
  QList<float> left;
  QList<float> right;
  if (QFile sound(job.sound_file()); sound.open(QIODevice::ReadOnly)) {
    QDataStream stream(&sound);
    stream.setVersion(kSoundVersion);
    stream >> sample_rate >> left >> right;
    if (stream.status() != QDataStream::Ok)
      throw std::runtime_error((job.sound_file() + " is damaged").toStdString());
  }
  VideoWriter writer(path_of(file), {request.width.value_or(0),
                                     request.height.value_or(0),
                                     request.fps.value_or(0),
                                     codec.toStdString(),
                                     job.comment.toStdString(),
                                     false,
                                     {},
                                     sample_rate});
  if (sample_rate > 0) writer.write_sound({sample_rate, left, right});
  for (int index = 0; index < request.frames.value_or(0); ++index) {
    // Widths are multiples of 4, so rows have no padding.
    const QImage frame = read_frame(job, index, QImage::Format_RGB888);
    writer.write({frame.constBits(), static_cast<std::size_t>(frame.sizeInBytes())});
  }
  return name_of_path(writer.finish());
}

}  // namespace sparsp::ui
