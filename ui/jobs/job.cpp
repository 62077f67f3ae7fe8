#include "ui/jobs/job.hpp"

#include <QDateTime>
#include <QFileInfo>
#include <QJsonArray>
#include <QLocale>
#include <QRegularExpression>
#include <QStringList>

#include "sparsp/errors.hpp"
#include "sparsp/names.hpp"

namespace sparsp::ui {
namespace {

bool is_path(const Option& option) {
  return option.kind == Option::Kind::file || option.kind == Option::Kind::loras;
}

QString shown(const Option& option, const std::string& text) {
  return is_path(option) ? name_of_path(text) : QString::fromStdString(text);
}

OptionValues values_in(const QJsonObject& json) {
  OptionValues values;
  for (const QString& key : json.keys()) {
    const std::string name = key.toStdString();
    const Option* option = find_option(name);
    const QString text = json[key].toString();
    if (name != "loras")
      values[name] = {option != nullptr && is_path(*option) ? path_of(text).string()
                                                            : text.toStdString()};
  }
  RunSettings adapted;
  for (const auto& entry : json["loras"].toArray()) {
    const QJsonObject stored = entry.toObject();
    Lora& lora = adapted.files.loras.emplace_back(
        Lora{path_of(stored["file"].toString()), stored["strength"].toDouble(1)});
    if (stored.contains("strength_2")) lora.strength_2 = stored["strength_2"].toDouble();
  }
  values["lora"] = find_option("lora")->get(adapted);
  return values;
}

/// Version 1 had a slider in the speed's place, which set the sparsity.
void migrate_quality(Request& request) {
  constexpr double kUsualQuality = 0.99;
  static const QRegularExpression old_auto(R"(\Aauto(?::.*?quality=([^,]*)|:|\z))");
  const auto match = old_auto.match(QString::fromStdString(request.sparsity));
  if (!match.hasMatch() && request.sparsity != "dense") return;
  const double quality = match.hasCaptured(1) ? match.captured(1).toDouble()
                         : match.hasMatch()   ? kUsualQuality
                                              : 1;
  request.speed = quality < kUsualQuality   ? Speed::fast
                  : quality > kUsualQuality ? Speed::exact
                                            : Speed::balanced;
  request.sparsity.clear();
}

QString quoted_for_shell(QString word) {
  static const QRegularExpression plain(R"(\A[\w@%+=:,./-]+\z)");
  return plain.match(word).hasMatch() ? word : "'" + word.replace("'", R"('\'')") + "'";
}

}  // namespace

QString Job::thumbnail_file() const {
  return video.isEmpty()
             ? folder + QString("/frames/%1.png")
                            .arg(settings.request.frames.value_or(0) / 2, 4, 10, QChar('0'))
             : folder + "/thumbnail.png";
}

QString Job::prompt() const {
  const QString words = QString::fromStdString(settings.request.prompt).simplified();
  return words.isEmpty() ? video : words;
}

QString Job::particulars() const {
  if (state == JobState::done && comment.isEmpty()) return "no settings";
  const Request& request = settings.request;
  // A video's comment holds what a speed stands for, but not the speed.
  const Speed speed = request.sparsity == "dense" ? Speed::exact
                      : request.step_cache > 0    ? Speed::fast
                                                  : request.speed;
  QStringList parts{"seed " + QString::number(request.seed),
                    QString::fromStdString(name_of(speed))};
  if (!settings.extend.empty()) parts << "extended";
  if (const int ranks = settings.hardware.ranks.value_or(1); ranks > 1)
    parts << QString("%1 ranks").arg(ranks);
  if (request.steps) parts << QString("%1 steps").arg(*request.steps);
  return parts.join(", ");
}

QJsonObject to_json(const RunSettings& settings, bool is_run) {
  QJsonObject json;
  for (const Option& option : all_options()) {
    const std::vector<std::string> texts = option.get(settings);
    if (texts.empty() || option.kind == Option::Kind::loras) continue;
    if (texts != option.get({}) || (is_run && option.effect == Option::Effect::result))
      json[QString::fromStdString(option.name)] = shown(option, texts[0]);
  }
  QJsonArray loras;
  for (const Lora& lora : settings.files.loras) {
    QJsonObject entry{{"file", name_of_path(lora.file)}, {"strength", lora.strength}};
    if (lora.strength_2) entry["strength_2"] = *lora.strength_2;
    loras << entry;
  }
  if (!loras.isEmpty()) json["loras"] = loras;
  return json;
}

QJsonObject weights_of(const RunSettings& settings) {
  QJsonObject json = to_json({.model = settings.model, .files = settings.files});
  QJsonArray saved;
  const auto note = [&](const QString& file) {
    saved << QFileInfo(file).lastModified().toUTC().toString(Qt::ISODateWithMs);
  };
  for (const QString& key : json.keys()) note(json[key].toString());
  for (const Lora& lora : settings.files.loras) note(name_of_path(lora.file));
  json["saved"] = saved;
  return json;
}

RunSettings settings_from_json(const QJsonObject& json, int version) {
  RunSettings settings;
  OptionValues values = values_in(json);
  for (const Option& option : all_options()) {
    try {
      for (const std::string& text : values[option.name]) option.set(settings, text);
    } catch (const InvalidArgument&) {
      option.reset(settings);
    }
  }
  if (version == 1) migrate_quality(settings.request);
  return settings;
}

RunSettings run_from_json(const QJsonObject& json, int version) {
  return read_stored_settings(values_in(json), version);
}

QString command_line(const RunSettings& settings) {
  QStringList words{"sparsp", "generate"};
  for (const Option& option : all_options()) {
    if (option.get(settings) == option.get({}) && option.name != "prompt") continue;
    for (const std::string& text : option.get(settings))
      words << QString::fromStdString("--" + option.name) << quoted_for_shell(shown(option, text));
  }
  return words.join(' ') + " -o video.mp4";
}

void choose(RunSettings& settings, const Option& option, const std::string& text) {
  option.set(settings, text);
  for (const QString& other :
       QString::fromStdString(option.supersedes).split(' ', Qt::SkipEmptyParts))
    find_option(other.toStdString())->reset(settings);
}

QString name_of_path(const std::filesystem::path& path) { return QFile::decodeName(path.c_str()); }

std::filesystem::path path_of(const QString& name) { return QFile::encodeName(name).toStdString(); }

}  // namespace sparsp::ui
