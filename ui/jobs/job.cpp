#include "ui/jobs/job.hpp"

#include <QFile>
#include <QJsonArray>
#include <QLocale>
#include <QRegularExpression>
#include <QStringList>

#include "sparsp/image.hpp"
#include "sparsp/names.hpp"

namespace sparsp::ui {
namespace {

/// Calls visit(flag, field) for each setting that the command line has too.
void for_each_setting(auto& settings, const auto& visit) {
  auto& request = settings.request;
  visit("model", settings.model);
  visit("prompt", request.prompt);
  visit("negative-prompt", request.negative_prompt);
  visit("image", settings.image);
  visit("preset", request.preset);
  visit("width", request.width);
  visit("height", request.height);
  visit("frames", request.frames);
  visit("fps", request.fps);
  visit("steps", request.steps);
  visit("guidance", request.guidance);
  visit("guidance-2", request.guidance_2);
  visit("sampler", request.sampler);
  visit("shift", request.shift);
  visit("seed", request.seed);
  visit("sparsity", request.sparsity);
  visit("strategy", request.strategy);
  visit("wire", request.wire);
  visit("qk", request.qk);
  visit("device", settings.hardware.device);
  visit("ranks", settings.hardware.ranks);
  visit("precision", settings.hardware.precision);
  visit("transport", settings.hardware.transport);
  visit("max-vram", settings.max_gibibytes);
}

template <typename Value>
QString text_of(const Value& value) {
  if constexpr (std::is_same_v<Value, QString>) {
    return value;
  } else if constexpr (std::is_same_v<Value, std::string>) {
    return QString::fromStdString(value);
  } else if constexpr (std::is_enum_v<Value>) {
    return QString::fromStdString(name_of(value));
  } else if constexpr (std::is_floating_point_v<Value>) {
    return QString::number(value, 'g', QLocale::FloatingPointShortest);
  } else if constexpr (std::is_integral_v<Value>) {
    return QString::number(value);
  } else {
    return value ? text_of(*value) : QString();
  }
}

template <typename Value>
void assign(Value& value, const QString& text) {
  if constexpr (std::is_same_v<Value, QString>) {
    value = text;
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = text.toStdString();
  } else if constexpr (std::is_enum_v<Value>) {
    value = value_named<Value>(text.toStdString()).value_or(Value());
  } else if constexpr (std::is_arithmetic_v<Value>) {
    value = QVariant(text).value<Value>();
  } else {
    assign(value.emplace(), text);
  }
}

QString quoted_for_shell(QString word) {
  static const QRegularExpression plain(R"(\A[\w@%+=:,./-]+\z)");
  return plain.match(word).hasMatch() ? word : "'" + word.replace("'", R"('\'')") + "'";
}

}  // namespace

QJsonObject to_json(const JobSettings& settings) {
  QJsonObject json;
  for_each_setting(settings, [&](const char* flag, const auto& value) {
    if (const QString text = text_of(value); !text.isEmpty()) json[flag] = text;
  });
  QJsonArray loras;
  for (const Lora& lora : settings.loras) {
    QJsonObject entry{{"file", name_of_path(lora.file)}, {"strength", lora.strength}};
    if (lora.strength_2) entry["strength_2"] = *lora.strength_2;
    loras << entry;
  }
  if (!loras.isEmpty()) json["loras"] = loras;
  return json;
}

JobSettings settings_from_json(const QJsonObject& json) {
  JobSettings settings;
  for_each_setting(settings, [&](const char* flag, auto& value) {
    if (json.contains(flag)) assign(value, json[flag].toString());
  });
  for (const auto& entry : json["loras"].toArray()) {
    const QJsonObject lora = entry.toObject();
    settings.loras.push_back({path_of(lora["file"].toString()), lora["strength"].toDouble(1)});
    if (lora.contains("strength_2"))
      settings.loras.back().strength_2 = lora["strength_2"].toDouble();
  }
  return settings;
}

QString command_line(const JobSettings& settings) {
  const QJsonObject usual = to_json({});
  QStringList words{"sparsp", "generate"};
  for_each_setting(settings, [&](const QString& flag, const auto& value) {
    const QString text = text_of(value);
    if (text != usual[flag].toString() || flag == "prompt")
      words << "--" + flag << quoted_for_shell(text);
  });
  for (const Lora& lora : settings.loras) {
    const QString second = lora.strength_2 ? "," + text_of(lora.strength_2) : "";
    words << "--lora"
          << quoted_for_shell(name_of_path(lora.file) + ":" + text_of(lora.strength) + second);
  }
  return words.join(' ') + " -o video.mp4";
}

Request whole_request(const JobSettings& settings) {
  Request request = settings.request;
  if (!settings.image.isEmpty())
    request.image = std::make_shared<Image>(read_image(path_of(settings.image)));
  return request;
}

QString name_of_path(const std::filesystem::path& path) { return QFile::decodeName(path.c_str()); }

std::filesystem::path path_of(const QString& name) { return QFile::encodeName(name).toStdString(); }

}  // namespace sparsp::ui
