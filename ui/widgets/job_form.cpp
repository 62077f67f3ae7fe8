#include "ui/widgets/job_form.hpp"

#include <QComboBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QListView>
#include <QMimeDatabase>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QRandomGenerator>
#include <QRegularExpressionValidator>
#include <QScrollArea>
#include <QSpinBox>
#include <QToolButton>
#include <cmath>

#include "sparsp/cards.hpp"
#include "ui/format.hpp"
#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

constexpr const char* kUsual = "The model's own";

}  // namespace

JobForm::JobForm(QString demo_model, const std::function<void()>& on_generate)
    : warning_(plain_label("warning")),
      memory_(plain_label("memory")),
      generate_(new QPushButton("Generate")),
      advisor_(std::move(demo_model)) {
  auto* fields = new QWidget;
  auto* column = new QVBoxLayout(fields);
  auto* form = new QFormLayout;
  column->addLayout(form);
  column->addStretch(1);
  add_main_rows(*form);
  add_hardware_rows(*form);
  auto* advanced = new QWidget;
  auto* advanced_form = new QFormLayout(advanced);
  advanced_form->setContentsMargins({});
  add_advanced_rows(*advanced_form);
  auto* fold = new QToolButton;
  fold->setObjectName("advanced");
  fold->setText("Advanced");
  fold->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
  fold->setArrowType(Qt::RightArrow);
  fold->setAutoRaise(true);
  connect(fold, &QToolButton::clicked, this, [=] {
    advanced->setVisible(advanced->isHidden());
    fold->setArrowType(advanced->isHidden() ? Qt::RightArrow : Qt::DownArrow);
  });
  form->addRow(fold);
  form->addRow(advanced);
  advanced->hide();

  auto* scroller = new QScrollArea;
  scroller->setWidget(fields);
  scroller->setWidgetResizable(true);
  scroller->setFrameShape(QFrame::NoFrame);
  warning_->setForegroundRole(QPalette::BrightText);
  generate_->setObjectName("generate");
  generate_->setToolTip("Add this video to the queue (Ctrl+Enter)");
  connect(generate_, &QPushButton::clicked, this, on_generate);
  auto* foot = new QVBoxLayout;
  foot->setContentsMargins(9, 0, 9, 9);
  for (QWidget* widget : std::initializer_list<QWidget*>{warning_, memory_, generate_})
    foot->addWidget(widget);
  auto* whole = new QVBoxLayout(this);
  whole->setContentsMargins({});
  whole->addWidget(scroller, 1);
  whole->addLayout(foot);
}

void JobForm::add_main_rows(QFormLayout& form) {
  models_ = narrow_combo("model");
  models_->addItem("Demo model", "");
  for (const HubModel& model : kHubModels)
    models_->addItem(QString("%1 (%2 GB)").arg(model.name).arg(model.gigabytes), model.id);
  models_->view()->setMinimumWidth(models_->view()->sizeHintForColumn(0) + 24);
  models_->setMaxVisibleItems(20);
  connect(models_, &QComboBox::activated, this,
          [this] { choose_model(models_->currentData().toString()); });
  form.addRow("Model", with_button(models_, "Open…",
                                   "Open a model, or drop its file or folder on the window",
                                   [this] { browse_for_model(); }));
  form.addRow(about_model_ = plain_label("about"));
  form.addRow(new QLabel("Prompt"));
  form.addRow(controls_.make("prompt", "", 4));
  form.addRow(new QLabel("Negative prompt"));
  form.addRow(controls_.make("negative-prompt"));
  form.addRow(attachments_ = new Attachments(settings_, [this] { changed(); }));
  showers_.emplace_back([this] { attachments_->show_settings(); });
  form.addRow("Preset", controls_.make("preset"));

  form.addRow("Size", sizes_ = narrow_combo("size"));
  connect(sizes_, &QComboBox::activated, this, [this] {
    settings_.request.width = sizes_->currentData().toSize().width();
    settings_.request.height = sizes_->currentData().toSize().height();
    changed();
  });
  form.addRow("Frames", controls_.make("frames", kUsual));
  auto* seed = new QLineEdit;
  seed->setValidator(new QRegularExpressionValidator(QRegularExpression(R"(\d{0,19})"), seed));
  connect(seed, &QLineEdit::textEdited, this,
          [this](const QString& text) { settings_.request.seed = text.toULongLong(); });
  showers_.emplace_back([this, seed] { seed->setText(QString::number(settings_.request.seed)); });
  form.addRow("Seed", with_button(seed, "New", "Another seed gives another video", [this] {
                settings_.request.seed = QRandomGenerator::global()->bounded(1'000'000);
                changed();
              }));
  form.addRow("Speed", controls_.make("speed"));
}

void JobForm::add_hardware_rows(QFormLayout& form) {
  QComboBox* devices = narrow_combo("devices");
  const CardSearch search = find_cards();
  devices->addItem(search.usable.empty() ? "CPU" : "All cards", "auto");
  for (const Card& card : search.usable)
    devices->addItem(QString("%1: %2").arg(card.index).arg(QString::fromStdString(card.name)),
                     QString("cuda:%1").arg(card.index));
  if (!search.usable.empty()) devices->addItem("CPU", "cpu");
  if (search.usable.empty())
    devices->setToolTip("No card can be used: " +
                        QString::fromStdString(search.obstacle).toHtmlEscaped());
  connect(devices, &QComboBox::activated, this, [this, devices] {
    settings_.hardware.device = devices->currentData().toString().toStdString();
    changed();
  });
  showers_.emplace_back([this, devices] {
    const int index = devices->findData(QString::fromStdString(settings_.hardware.device));
    if (index < 0) settings_.hardware.device = "auto";  // that card has gone
    devices->setCurrentIndex(std::max(index, 0));
  });
  form.addRow("Devices", devices);
  QWidget* ranks = controls_.make("ranks", "One a device");
  ranks->setToolTip(
      "More ranks than devices cuts a device into parts, which shows how the work would be shared");
  form.addRow("Ranks", ranks);
}

void JobForm::add_advanced_rows(QFormLayout& form) {
  for (const Option& option : all_options()) {
    if (option.label.empty()) continue;
    const bool follows_speed = option.name == "sparsity" || option.name == "step-cache";
    const char* unset = follows_speed                             ? "As the speed says"
                        : option.scope == Option::Scope::hardware ? "Automatic"
                                                                  : kUsual;
    form.addRow(QString::fromStdString(option.label), controls_.make(option.name, unset));
  }
}

void JobForm::set_settings(const RunSettings& settings) {
  settings_ = settings;
  wants_example_ = settings.request.prompt.empty();
  add_known_model(name_of_path(settings.model));
  changed();
}

void JobForm::choose_model(const QString& model) {
  const Request& old = settings_.request;
  set_settings(
      {.model = path_of(model),
       .image = settings_.image,
       .request = {.prompt = old.prompt, .negative_prompt = old.negative_prompt, .seed = old.seed},
       .hardware = settings_.hardware});
}

bool JobForm::take_file(const QString& path) {
  const QFileInfo file(path);
  const auto weights = file.isFile() ? inspect_weights(path_of(path)) : std::nullopt;
  if (weights && weights->is_lora) {
    settings_.files.loras.push_back({path_of(path)});
  } else if (file.fileName().endsWith("model_index.json")) {
    choose_model(file.path());
  } else if (weights || file.isDir()) {
    choose_model(path);
  } else if (QMimeDatabase().mimeTypeForFile(file).name().startsWith("image/")) {
    settings_.image = path_of(path);
    settings_.request.width = settings_.request.height = std::nullopt;
  } else {
    return false;
  }
  changed();
  return true;
}

void JobForm::browse_for_model() {
  const QFileInfo file(QFileDialog::getOpenFileName(
      this, "Open a transformer's file, or a Diffusers folder's model_index.json",
      name_of_path(settings_.model), "Models (*.safetensors *.gguf *model_index.json)"));
  if (file.isFile())
    choose_model(file.fileName().endsWith("model_index.json") ? file.path() : file.filePath());
}

QStringList JobForm::known_models() const {
  QStringList paths;
  for (int index = 1 + kHubModels.size(); index < models_->count(); ++index)
    paths << models_->itemData(index).toString();
  return paths;
}

void JobForm::add_known_model(const QString& folder) {
  if (!folder.isEmpty() && models_->findData(folder) < 0)
    models_->addItem(QDir(folder).dirName(), folder);
}

void JobForm::changed() {
  show_settings();
  checker_.start([this, settings = settings_] { return advisor_.check(settings); });
}

void JobForm::show_settings() {
  is_showing_ = true;
  models_->setCurrentIndex(std::max(models_->findData(name_of_path(settings_.model)), 0));
  controls_.show_settings();
  for (const auto& show : showers_) show();
  show_sizes();
  is_showing_ = false;
}

void JobForm::show_sizes() {
  sizes_->clear();
  if (usual_size_.isEmpty()) {
    sizes_->setPlaceholderText("The model's own");
    return;
  }
  const auto offer = [&](const QString& name, QSize size) {
    if (sizes_->findData(size) < 0)
      sizes_->addItem(QString("%1 × %2, %3").arg(size.width()).arg(size.height()).arg(name), size);
  };
  const auto shaped = [&](double aspect, double scale) {
    const double side = std::sqrt(scale * usual_size_.width() * usual_size_.height());
    return QSize(16 * qRound(side * std::sqrt(aspect) / 16),
                 16 * qRound(side / std::sqrt(aspect) / 16));
  };
  offer("usual", usual_size_);
  offer("wide", shaped(26.0 / 15, 1));
  offer("tall", shaped(15.0 / 26, 1));
  offer("square", shaped(1, 1));
  if (usual_size_.width() > 512) offer("720p", {1280, 720});
  const QSize chosen(settings_.request.width.value_or(usual_size_.width()),
                     settings_.request.height.value_or(usual_size_.height()));
  offer("custom", chosen);
  sizes_->setCurrentIndex(sizes_->findData(chosen));
}

void JobForm::show_advice(const Advice& advice) {
  const ModelInfo model = advice.model.value_or(ModelInfo());
  attachments_->show_model(advice.model ? &model : nullptr, advice.thumbnail);
  QString about = QString::fromStdString(model.note.empty() ? model.family
                                                            : model.name + ": " + model.note + ".");
  if (!advice.model && advice.refusal.isEmpty())
    about = "The first video downloads it from Hugging Face.";
  for (const WordGroup& group : model.vocabulary) {
    if (group.name == "other") continue;
    QStringList words;
    for (const std::string& word : group.words) words << QString::fromStdString(word);
    about_model_->setToolTip(about_model_->toolTip() +
                             QString::fromStdString(group.name).toHtmlEscaped() + ": " +
                             words.join(", ").toHtmlEscaped() + "<br>");
  }
  about_model_->setText(model.vocabulary.empty() ? about : about + " Point here for its words.");
  QStringList first_sentences;
  for (const QString& note : advice.notes)
    first_sentences << note.section(". ", 0, 0).section(": ", 0, 0);
  warning_->setText(advice.refusal.isEmpty() ? first_sentences.join('\n') : advice.refusal);
  warning_->setToolTip("<p>" + advice.notes.join('\n').toHtmlEscaped() +
                       advice.refusal.toHtmlEscaped() + "</p>");
  warning_->setVisible(!warning_->text().isEmpty());
  memory_->setText(advice.memory_bytes > 0
                       ? "Takes up to " + format_bytes(advice.memory_bytes) + " on a device."
                       : "");
  generate_->setEnabled(advice.refusal.isEmpty());
  if (std::exchange(usual_size_, advice.usual_size) != advice.usual_size) show_settings();
  if (std::exchange(wants_example_, false) && settings_.request.prompt.empty()) {
    settings_.request.prompt = model.example_prompt;
    changed();
  }
}

void JobForm::poll() {
  auto outcome = checker_.poll();
  if (!outcome) return;
  if (!outcome->error.isEmpty()) outcome->result.refusal = outcome->error;
  about_model_->setToolTip({});
  show_advice(outcome->result);
}

}  // namespace sparsp::ui
