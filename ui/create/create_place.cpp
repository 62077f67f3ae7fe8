#include "ui/create/create_place.hpp"

#include <QApplication>
#include <QClipboard>
#include <QDateTime>
#include <QFileDialog>
#include <QJsonDocument>
#include <QMenu>
#include <QMimeDatabase>
#include <QPushButton>
#include <QScrollArea>

#include "sparsp/errors.hpp"
#include "sparsp/names.hpp"
#include "ui/create/job_form.hpp"
#include "ui/create/picker.hpp"
#include "ui/create/pictures.hpp"
#include "ui/create/queue_panel.hpp"
#include "ui/format.hpp"
#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

QJsonObject what_takes_time(RunSettings settings) {
  settings.request.prompt = settings.request.negative_prompt = "";
  settings.request.seed = 0;
  return to_json(settings);
}

QString describe(const Engine::Forecast& forecast, std::size_t videos) {
  const auto& [memory, seconds, warnings] = forecast.prediction;
  const double further = memory.keeps_weights ? seconds.denoise + seconds.decode : seconds.total();
  const CardMemory fullest = std::ranges::max(memory.cards, {}, &CardMemory::peak_bytes);
  return QString("Predicted: %1%2, and %3 on %4.")
      .arg(predicted(format_seconds(seconds.total() + further * static_cast<double>(videos - 1))),
           videos > 1 ? " for all" : "",
           predicted(format_bytes(static_cast<double>(fullest.peak_bytes()))),
           QString::fromStdString(fullest.name));
}

}  // namespace

CreatePlace::CreatePlace(Shell& shell, const QString& demo_model, QMenu& menu, QWidget* window)
    : shell_(shell),
      window_(window),
      form_(new JobForm({[this] { check(); }, [this] { pick_model(); }, [this] { pick_lora(); }})),
      warning_(plain_label("warning", QPalette::BrightText)),
      outlook_(plain_label("outlook")),
      button_(new QPushButton),
      // What was typed last may not be checked yet.
      generate_(shell.add_action(menu, "&Generate", "generate", {{"Ctrl+Return"}, {"Ctrl+Enter"}},
                                 [this] {
                                   for (; checker_.is_busy(); checker_.wait()) take_check();
                                   if (generate_->isEnabled()) add_to_queue(form_->videos());
                                 })),
      undo_(shell.add_action(menu, "&Undo", "undo", {QKeySequence::Undo},
                             [this] { go_in_history(-1); })),
      redo_(shell.add_action(menu, "&Redo", "redo", {{"Ctrl+Shift+Z"}, {"Ctrl+Y"}},
                             [this] { go_in_history(1); })),
      advisor_(demo_model) {
  shell.add_action(menu, "Copy the form as a command line", "copy-form", {}, [this] {
    QApplication::clipboard()->setText(command_line(form_->videos().at(0)));
    shell_.say("Copied the command line");
  });
  menu.addSeparator();
  queue_ = new QueuePanel(shell, menu);
  make_side();
  restore();
}

void CreatePlace::make_side() {
  auto* scroller = new QScrollArea;
  scroller->setObjectName("form");
  scroller->setWidget(form_);
  scroller->setWidgetResizable(true);
  scroller->setFrameShape(QFrame::NoFrame);
  scroller->setFocusPolicy(Qt::NoFocus);
  scroller->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  button_->setObjectName("generate");
  button_->setToolTip(generate_->toolTip());
  connect(button_, &QPushButton::clicked, generate_, &QAction::trigger);
  side_ = new QWidget;
  side_->setFixedWidth(31 * side_->fontMetrics().height());
  side_->setFocusProxy(form_);
  QVBoxLayout* column = column_in(side_);
  column->addWidget(scroller, 1);
  column->addWidget(warning_);
  column->addWidget(outlook_);
  column->addWidget(row_of({button_, button_for(undo_), button_for(redo_)}));
}

PlaceParts CreatePlace::parts() const { return {.side = side_, .foot = queue_}; }
void CreatePlace::show_jobs() { queue_->show_jobs(); }
const Draft& CreatePlace::draft() const { return form_->draft(); }

void CreatePlace::restore() {
  const QSettings& stored = shell_.settings;
  const QString usual = QDir::home().filePath("ComfyUI");
  shelves_ = {stored.value("comfyui", QFile::exists(usual) ? usual : "").toString(),
              stored.value("models").toStringList()};
  const RunSettings settings =
      settings_from_json(QJsonDocument::fromJson(stored.value("form").toString().toUtf8()).object(),
                         stored.value("version", 1).toInt());
  wants_example_ = settings.request.prompt.empty();
  form_->start_at(
      {settings, stored.value("seeds", QString::number(settings.request.seed)).toString()});
}

void CreatePlace::remember() {
  QSettings& stored = shell_.settings;
  if (!shelves_.comfyui.isEmpty()) stored.setValue("comfyui", shelves_.comfyui);
  stored.setValue("models", shelves_.models);
  stored.setValue("form",
                  QString(QJsonDocument(to_json(draft().settings)).toJson(QJsonDocument::Compact)));
  stored.setValue("seeds", draft().seeds);
}

void CreatePlace::go_in_history(int steps) {
  form_->go_in_history(steps);
  shell_.go_to(Place::create);
}

void CreatePlace::use(const Draft& draft) {
  form_->edit([&](Draft& own) { own = draft; });
  shell_.go_to(Place::create);
}

void CreatePlace::add_to_queue(const std::vector<RunSettings>& videos) {
  std::size_t added = 0;
  QString latest;
  for (const RunSettings& video : videos) {
    const JobQueue::Added job = shell_.queue.add(video);
    added += job.is_new ? 1 : 0;
    latest = job.folder;
  }
  shell_.complain({});
  if (added == 0) shell_.selection.select({latest});
  shell_.say(added == 0 ? "That is made or queued already. Another seed gives another video."
             : added < videos.size()
                 ? QString("Queued %1. The others are made or queued already.").arg(added)
                 : QString("Queued %1").arg(added));
}

void CreatePlace::choose_model(const QString& path) {
  const QString model = path.endsWith("model_index.json") ? QFileInfo(path).path() : path;
  form_->edit([&](Draft& draft) {
    if (draft.settings.model == path_of(model)) return;
    const Request old = draft.settings.request;
    draft.settings.model = path_of(model);
    draft.settings.files = {};
    draft.settings.request = {
        .prompt = old.prompt, .negative_prompt = old.negative_prompt, .speed = old.speed};
  });
}

void CreatePlace::add_lora(const QString& file) {
  form_->edit([&](Draft& draft) { draft.settings.files.loras.push_back({path_of(file)}); });
}

bool CreatePlace::take_file(const QString& path) {
  const QFileInfo file(path);
  const auto weights = file.isFile() ? inspect_weights(path_of(path)) : std::nullopt;
  if (weights && weights->is_lora) {
    add_lora(file.absoluteFilePath());
  } else if (weights || file.isDir() || path.endsWith("model_index.json")) {
    choose_model(file.absoluteFilePath());
  } else if (is_video(path)) {
    form_->pictures().take_clip(file.absoluteFilePath());
  } else if (QMimeDatabase().mimeTypeForFile(file).name().startsWith("image/")) {
    form_->pictures().take_start_image(file.absoluteFilePath());
  } else {
    return false;
  }
  return true;
}

QString CreatePlace::keep_picture(const QImage& picture) const {
  // Undo may want any of a day's. Jobs have their own copies.
  const QDir folder(shell_.data_folder + "/pasted");
  const QDateTime now = QDateTime::currentDateTime();
  for (const QFileInfo& old : folder.entryInfoList({"pasted-*.png"})) {
    if (old.lastModified().daysTo(now) > 1) QFile::remove(old.filePath());
  }
  const QString file = folder.filePath("pasted-" + now.toString("HHmmss-zzz") + ".png");
  if (!folder.mkpath(".") || !picture.save(file))
    throw std::runtime_error(("cannot write " + file).toStdString());
  return file;
}

void CreatePlace::offer_comfyui(Picker& picker, const std::function<void()>& list) {
  picker.add_button("comfyui", "ComfyUI's folder…", [this, &picker, list] {
    const QString folder = QFileDialog::getExistingDirectory(
        &picker, "Where is ComfyUI, or its models folder?", shelves_.comfyui);
    if (folder.isEmpty()) return;
    shelves_.comfyui = folder;
    list();
  });
  list();
  picker.open();
}

void CreatePlace::pick_model() {
  auto* picker = new Picker(window_, "Choose a model", [this](const QString& path) {
    choose_model(path);
    shell_.go_to(Place::create);
  });
  const auto list = [this, picker] { picker->list(std::bind_front(list_models, shelves_)); };
  picker->add_button("model-file", "File…", [picker] {
    picker->choose_file(
        QFileDialog::getOpenFileName(picker, "Open a transformer's file", {},
                                     "Models (*.safetensors *.gguf *model_index.json)"));
  });
  picker->add_button("model-folder", "Folder…", [picker] {
    picker->choose_file(QFileDialog::getExistingDirectory(picker, "Open a model's folder"));
  });
  picker->add_button("forget", "Forget", [this, picker, list] {
    if (shelves_.models.removeAll(picker->current()) > 0) list();
  });
  offer_comfyui(*picker, list);
}

void CreatePlace::pick_lora() {
  auto* picker = new Picker(window_, "Add a LoRA", std::bind_front(&CreatePlace::add_lora, this));
  picker->add_button("lora-file", "File…", [picker] {
    picker->choose_file(
        QFileDialog::getOpenFileName(picker, "Add a LoRA", {}, "LoRAs (*.safetensors)"));
  });
  offer_comfyui(*picker, [this, picker] {
    picker->list(std::bind_front(list_loras, shelves_, name_of_path(draft().settings.model)));
  });
}

void CreatePlace::check() {
  undo_->setEnabled(form_->history().can_go(-1));
  redo_->setEnabled(form_->history().can_go(1));
  advice_.refusal.clear();
  checker_.start([this, settings = draft().settings] { return advisor_.check(settings); });
  show_outlook();
}

void CreatePlace::take_check() {
  const auto checked = checker_.poll();
  if (!checked) return;
  const Advice& advice = checked->result;
  advice_ = advice;
  advice_.refusal += checked->error;
  const QString model = name_of_path(draft().settings.model);
  if (advice.model && QFile::exists(model) && !shelves_.models.contains(model))
    shelves_.models << model;
  if (std::exchange(wants_example_, false) && advice.model &&
      draft().settings.request.prompt.empty()) {
    Draft example = draft();
    example.settings.request.prompt = advice.model->example_prompt;
    advice_.notes.clear();
    form_->start_at(example);
  }
  show_outlook();
}

void CreatePlace::predict() {
  const QJsonObject wanted = what_takes_time(draft().settings);
  const bool is_stale = wanted != predicted_for_;
  if (is_stale && std::exchange(forecast_, std::nullopt)) {
    predicted_for_.reset();
    show_outlook();
  }
  // Opening another model would take the cards from the queue.
  const std::vector<const Job*> jobs = shell_.queue.unfinished();
  if (!jobs.empty() && jobs[0]->state < JobState::done) {
    // The weights will be loaded by then.
    if (!std::exchange(may_improve_forecast_, true)) show_outlook();
    return;
  }
  if (checker_.is_busy() || !advice_.model || !advice_.refusal.isEmpty() ||
      (!is_stale && !may_improve_forecast_))
    return;
  may_improve_forecast_ = false;
  predicted_for_ = wanted;
  predictor_.start([&engine = shell_.queue.engine(), settings = draft().settings] {
    return engine.predict(settings);
  });
}

void CreatePlace::show_outlook() {
  QString refusal = advice_.refusal;
  std::size_t videos = 1;
  try {
    videos = form_->videos().size();
  } catch (const InvalidArgument& mistake) {
    refusal = mistake.what();
  }
  QStringList notes = advice_.notes;
  const bool is_predicted = forecast_ && forecast_->error.isEmpty();
  if (is_predicted) {
    for (const std::string& note : forecast_->result.prediction.memory.notes)
      notes << QString::fromStdString(note);
    advice_.used["ranks"] = {QString::number(forecast_->result.ranks), "automatic"};
    advice_.used["precision"] = {QString::fromStdString(name_of(forecast_->result.precision)),
                                 "automatic"};
  }
  if (!checker_.is_busy()) form_->show_advice(advice_);
  QStringList lines;
  for (const QString& note : notes) lines << note.section(". ", 0, 0).section(": ", 0, 0);
  if (forecast_ && !is_predicted) lines << forecast_->error;
  warning_->setText(refusal.isEmpty() ? lines.join('\n') : refusal);
  warning_->setToolTip(plain_tip(notes.join('\n')));
  warning_->setVisible(!warning_->text().isEmpty());
  outlook_->setText(is_predicted && refusal.isEmpty() ? describe(forecast_->result, videos)
                    : may_improve_forecast_ ? "The time is predicted once the cards are free."
                                            : " ");
  button_->setText(videos > 1 ? QString("Generate %1 videos").arg(videos) : "Generate");
  button_->setEnabled(refusal.isEmpty());
  generate_->setEnabled(refusal.isEmpty());
}

void CreatePlace::poll() {
  take_check();
  if (auto forecast = predictor_.poll();
      forecast && predicted_for_ == what_takes_time(draft().settings)) {
    forecast_ = forecast;
    show_outlook();
  } else if (forecast) {
    predicted_for_.reset();
  }
  predict();
}

}  // namespace sparsp::ui
