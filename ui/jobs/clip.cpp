#include "ui/jobs/clip.hpp"

#include <QFileInfo>
#include <QJsonDocument>
#include <algorithm>

#include "platform/mapped_file.hpp"
#include "platform/pending_file.hpp"
#include "sparsp/errors.hpp"
#include "sparsp/jobs.hpp"
#include "support/frame_metrics.hpp"

namespace sparsp::ui {
namespace {

/// PNG frames have no rate of their own.
int fps_of(const VideoReader& reader, const Job& job) {
  const int stored = reader.info().settings.fps;
  return stored > 0 ? stored : std::max(job.settings.request.fps.value_or(Clip().fps), 1);
}

QImage next_image(VideoReader& reader) {
  const VideoSettings& stored = reader.info().settings;
  const std::vector<std::uint8_t> rgb = reader.read();
  return rgb.empty() ? QImage() : image_of({0, stored.width, stored.height, rgb});
}

void require_unused(const std::filesystem::path& output, const Job& job) {
  std::vector inputs{job.settings.model};
  for (const auto input : kInputs) {
    inputs.push_back(job.settings.*input);
    if (job.asked) inputs.push_back((*job.asked).*input);
  }
  for (const Lora& lora : job.settings.files.loras) inputs.push_back(lora.file);
  std::error_code error;
  const auto is_output = [&](const auto& input) { return equivalent(input, output, error); };
  if (std::ranges::any_of(inputs, is_output))
    throw std::runtime_error(output.string() + " is an input of a video; choose another name");
  if (equivalent(weakly_canonical(output, error).parent_path(),
                 path_of(job.video_file()).parent_path(), error))
    throw std::runtime_error(output.string() + " is among Studio's files; choose another folder");
}

std::filesystem::path copy_keeping_old(const QString& from, const QString& to) {
  PendingFile copy(path_of(to));
  copy.write(MappedFile(path_of(from)).contents());
  return copy.commit_keeping_old();
}

RunSettings settings_in(const QString& file, const QString& model) {
  OptionValues options{{"from", {path_of(file)}}};
  try {
    return list_jobs(options).at(0);
  } catch (const InvalidArgument&) {
    // This computer does not know where the model is, which need not keep the rest from being
    // shown.
    options["model"] = {path_of(QFileInfo(model).fileName())};
    return list_jobs(options).at(0);
  }
}

}  // namespace

const QImage& Clip::frame_at(double seconds) const {
  return frames[std::min(static_cast<std::size_t>(seconds * fps + 1e-6), frames.size() - 1)];
}

bool is_video(const QString& file) {
  return QStringList{"mp4", "mov", "mkv", "webm", "gif", "y4m"}.contains(QFileInfo(file).suffix(),
                                                                         Qt::CaseInsensitive);
}

QImage image_of(const Frame& frame) {
  return QImage(frame.rgb.data(), frame.width, frame.height, qsizetype{3} * frame.width,
                QImage::Format_RGB888)
      .convertToFormat(QImage::Format_RGBX8888);
}

void save_thumbnail(const Job& job, const QImage& frame) {
  constexpr int kSide = 320;
  frame
      .scaled(frame.size().boundedTo({kSide, kSide}), Qt::KeepAspectRatio, Qt::SmoothTransformation)
      .save(job.thumbnail_file());
}

Clip load_clip(const Job& job) {
  VideoReader reader(path_of(job.video_file()));
  Clip clip{fps_of(reader, job), {}, reader.read_sound()};
  for (QImage frame = next_image(reader); !frame.isNull(); frame = next_image(reader))
    clip.frames.push_back(frame);
  return clip;
}

QString export_clip(const Job& job, const QString& file, const QString& codec,
                    const std::vector<Job>& jobs) {
  VideoReader reader(path_of(job.video_file()));
  const VideoSettings& stored = reader.info().settings;
  for (const auto& output : video_files(path_of(file), reader.info().frames)) {
    for (const Job& user : jobs) require_unused(output, user);
  }
  // Encoding again would lose a little.
  if (!job.video.isEmpty() && QFileInfo(job.video).suffix() == QFileInfo(file).suffix() &&
      (codec.isEmpty() || codec.toStdString() == stored.codec))
    return name_of_path(copy_keeping_old(job.video_file(), file));
  const SoundTrack sound = reader.read_sound();
  VideoWriter writer(path_of(file), {.width = stored.width,
                                     .height = stored.height,
                                     .fps = fps_of(reader, job),
                                     .codec = codec.toStdString(),
                                     .comment = job.comment.toStdString(),
                                     .sample_rate = sound.sample_rate});
  if (sound.sample_rate > 0) writer.write_sound({sound.sample_rate, sound.left, sound.right});
  for (auto rgb = reader.read(); !rgb.empty(); rgb = reader.read()) writer.write(rgb);
  return name_of_path(writer.finish());
}

void import_clip(const QString& file, Job& job) {
  VideoReader reader(path_of(file));
  const QByteArray comment = QByteArray::fromStdString(reader.info().settings.comment);
  if (const QJsonObject request = QJsonDocument::fromJson(comment).object();
      request.contains("generator")) {
    job.comment = comment;
    job.settings = settings_in(file, request["model"].toString());
  }
  job.state = JobState::done;
  job.asked = job.settings;
  job.video = QFileInfo(file).fileName();
  copy_keeping_old(file, job.video_file());
  save_thumbnail(job, next_image(reader));
}

QString compare_clips(const Job& a, const Job& b) {
  VideoReader left(path_of(a.video_file()));
  VideoReader right(path_of(b.video_file()));
  const auto size_of = [](const VideoReader& reader) {
    const auto& [stored, frames] = reader.info();
    return std::array{stored.width, stored.height, frames};
  };
  const auto [width, height, frames] = size_of(left);
  if (size_of(left) != size_of(right) || std::min(width, height) < kSsimWindow)
    return "PSNR and SSIM need two clips of one size and length.";
  VideoScores scores;
  for (int frame = 0; frame < frames; ++frame) {
    const std::array pixels{left.read(), right.read()};
    if (pixels[0].empty() || pixels[1].empty()) return "One of the clips is cut short.";
    scores.add(pixels[0], pixels[1], width);
  }
  const std::size_t worst = scores.worst_frame();
  if (frames == 0 || scores.errors[worst] == 0) return "The frames are identical.";
  return QString("PSNR %1 dB, SSIM %2. The worst is frame %3, with %4 dB.")
      .arg(scores.mean_psnr(), 0, 'f', 2)
      .arg(scores.mean_ssim(), 0, 'f', 4)
      .arg(worst + 1)
      .arg(psnr_of(scores.errors[worst]), 0, 'f', 2);
}

}  // namespace sparsp::ui
