#include "ui/create/job_form.hpp"

#include <QFormLayout>
#include <QLineEdit>
#include <QMenu>
#include <QRandomGenerator>
#include <cmath>

#include "sparsp/cards.hpp"
#include "sparsp/errors.hpp"
#include "sparsp/jobs.hpp"
#include "ui/create/lora_list.hpp"
#include "ui/create/pictures.hpp"
#include "ui/jobs/catalog.hpp"
#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

QLabel* heading(const QString& text, QWidget* field) {
  auto* label = new QLabel(text);
  label->setBuddy(field);
  label->setMinimumWidth(label->fontMetrics().horizontalAdvance("LoRAs  "));
  return label;
}

QString words_of(const ModelInfo& model) {
  QStringList lines;
  for (const WordGroup& group : model.vocabulary) {
    QStringList words;
    for (const std::string& word : group.words) words << QString::fromStdString(word);
    if (group.name != "other")
      lines << QString::fromStdString(group.name) + ": " + words.join(", ");
  }
  return lines.join('\n');
}

}  // namespace

QString new_seeds(int count) {
  const int first = QRandomGenerator::global()->bounded(1'000'000);
  return count == 1 ? QString::number(first) : QString("%1-%2").arg(first).arg(first + count - 1);
}

JobForm::JobForm(Handlers handlers) : handlers_(std::move(handlers)) {
  QVBoxLayout* column = column_in(this);
  add_first_rows(*column);
  add_usual_rows(*column);
  std::vector<std::string> others;
  for (const Option& option : all_options()) {
    if (!option.label.empty()) others.push_back(option.name);
  }
  QFormLayout& form = add_fold(*column, "advanced", "Advanced", others);
  for (const std::string& name : others)
    form.addRow(find_option(name)->label.c_str(), controls_.make(name));
  column->addStretch(1);
}

void JobForm::add_first_rows(QVBoxLayout& column) {
  const auto add_row = [&](const QString& name, QWidget* field) {
    auto* row = new QHBoxLayout;
    row->addWidget(heading(name, field));
    row->addWidget(field, 1);
    column.addLayout(row);
  };
  QWidget* prompt = controls_.make_prompt("prompt", 5);
  setFocusProxy(prompt);
  column.addWidget(heading("&Prompt", prompt));
  column.addWidget(prompt);
  column.addWidget(
      pictures_ = new Pictures(draft_.settings, controls_.make("strength"), [this] { changed(); }));
  model_name_ = new LineLabel("model");
  QWidget* pick = small_button("pick-model", "Choose…",
                               "Choose a model, or drop its file or folder on the window",
                               handlers_.pick_model);
  QWidget* model = row_of({model_name_, pick});
  model->setFocusProxy(pick);
  add_row("M&odel", model);
  column.addWidget(about_model_ = plain_label("about"));
  auto* hint = new LineLabel("loras", QPalette::PlaceholderText);
  hint->setText("Drop them here");
  QWidget* add = small_button("pick-lora", "Add…", "Add a LoRA", handlers_.pick_lora);
  QWidget* loras = row_of({hint, add});
  loras->setFocusProxy(add);
  add_row("&LoRAs", loras);
  column.addWidget(loras_ = new LoraList(draft_.settings.files.loras, [this] { changed("lora"); }));
  add_row("&Seeds", make_seeds());
}

QWidget* JobForm::make_seeds() {
  seeds_ = new QLineEdit;
  seeds_->setObjectName("seed");
  seeds_->setAcceptDrops(false);
  seeds_->setToolTip("Each seed gives another video: 4, or 4,9 or 1-8, or random or random:8");
  connect(seeds_, &QLineEdit::textEdited, this, [this](const QString& text) {
    draft_.seeds = text;
    changed("seed");
  });
  QWidget* row = row_of({seeds_});
  for (const int count : {1, 4}) {
    row->layout()->addWidget(small_button(
        count == 1 ? "new-seed" : "new-seeds", count == 1 ? "New" : "4 new", "Draw other seeds",
        [this, count] { edit([&](Draft& draft) { draft.seeds = new_seeds(count); }); }));
  }
  return row;
}

QFormLayout& JobForm::add_fold(QVBoxLayout& column, const char* name, const QString& title,
                               std::vector<std::string> options) {
  auto* body = new QWidget;
  auto* form = new QFormLayout(body);
  form->setContentsMargins({});
  QToolButton* fold = small_button(name, title, {}, [] {});
  fold->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
  fold->setArrowType(Qt::RightArrow);
  fold->setAutoRaise(true);
  QLabel* given = plain_label(qPrintable(QString(name) + "-given"));
  // Nothing that the user has set is out of sight.
  const auto show = [this, body, fold, given, options = std::move(options)] {
    QStringList values;
    for (const std::string& own : options) {
      const Option& option = *find_option(own);
      if (const auto texts = option.get(draft_.settings); texts != option.get({}))
        values << QString::fromStdString(own) + " " +
                      QString::fromStdString(texts[0]).simplified().left(40);
    }
    given->setText("Yours: " + values.join(", "));
    given->setVisible(body->isHidden() && !values.isEmpty());
    fold->setArrowType(body->isHidden() ? Qt::RightArrow : Qt::DownArrow);
  };
  connect(fold, &QToolButton::clicked, this, [body, show] {
    body->setVisible(body->isHidden());
    show();
  });
  showers_.emplace_back(show);
  column.addWidget(fold);
  column.addWidget(given);
  column.addWidget(body);
  body->setVisible(QString(name) != "advanced");
  return *form;
}

void JobForm::add_usual_rows(QVBoxLayout& column) {
  QFormLayout& form = add_fold(column, "usual", "Size, speed and cards",
                               {"preset", "speed", "frames", "negative-prompt", "device", "ranks"});
  form.addRow("Preset", controls_.make("preset"));
  form.addRow("Speed", controls_.make("speed"));
  sizes_ = narrow_combo("size");
  connect(sizes_, &QComboBox::activated, this, [this] {
    const QSize size = sizes_->currentData().toSize();
    Request& request = draft_.settings.request;
    request.width = size != usual_size_ ? std::optional(size.width()) : std::nullopt;
    request.height = size != usual_size_ ? std::optional(size.height()) : std::nullopt;
    changed();
  });
  form.addRow("Size", controls_.with_source(sizes_, "width"));
  form.addRow("Frames", controls_.make("frames"));
  form.addRow("Negative prompt", controls_.make_prompt("negative-prompt", 2));
  form.addRow("Devices", controls_.with_source(make_devices(), "device"));
  form.addRow("Ranks", controls_.make("ranks"));
}

QComboBox* JobForm::make_devices() {
  QComboBox* devices = narrow_combo("devices");
  const CardSearch search = find_cards();
  devices->addItem(search.usable.empty() ? "CPU" : "All cards", "auto");
  for (const Card& card : search.usable)
    devices->addItem(QString("%1: %2").arg(card.index).arg(QString::fromStdString(card.name)),
                     QString("cuda:%1").arg(card.index));
  if (!search.usable.empty()) devices->addItem("CPU", "cpu");
  if (search.usable.empty())
    devices->setToolTip(
        plain_tip("No card can be used: " + QString::fromStdString(search.obstacle)));
  connect(devices, &QComboBox::activated, this, [this, devices] {
    draft_.settings.hardware.device = devices->currentData().toString().toStdString();
    changed();
  });
  showers_.emplace_back([this, devices] {
    const int index = devices->findData(QString::fromStdString(draft_.settings.hardware.device));
    if (index < 0) draft_.settings.hardware.device = "auto";  // that card has gone
    devices->setCurrentIndex(std::max(index, 0));
  });
  return devices;
}

std::vector<RunSettings> JobForm::videos() const {
  if (!controls_.mistake().isEmpty()) throw InvalidArgument(controls_.mistake().toStdString());
  std::vector<RunSettings> videos;
  for (const sparsp::Job& job :
       list_jobs({{"prompt", {"any"}}, {"seed", {draft_.seeds.toStdString()}}}))
    videos.emplace_back(draft_.settings).request.seed = job.request.seed;
  return videos;
}

void JobForm::edit(const std::function<void(Draft&)>& change) {
  change(draft_);
  changed();
}

void JobForm::start_at(const Draft& draft) {
  history_.start_at(draft);
  go_in_history(0);
}

void JobForm::go_in_history(int steps) {
  draft_ = history_.go(steps);
  show_settings(false);
  handlers_.on_change();
}

void JobForm::changed(const std::string& field) {
  history_.add(draft_, field);
  show_settings(!field.empty());
  handlers_.on_change();
}

void JobForm::show_settings(bool is_typing) {
  if (seeds_->text() != draft_.seeds) seeds_->setText(draft_.seeds);
  model_name_->show_text(name_of_model(name_of_path(draft_.settings.model)));
  for (const auto& show : showers_) show();
  controls_.show_settings(is_typing);
  pictures_->show_settings();
  loras_->show_settings();
  show_sizes();
}

void JobForm::show_sizes() {
  sizes_->clear();
  if (usual_size_.isEmpty()) return;
  const auto offer = [&](const QString& name, QSize size) {
    if (sizes_->findData(size) < 0)
      sizes_->addItem(QString("%1 × %2, %3").arg(size.width()).arg(size.height()).arg(name), size);
  };
  const auto shaped = [&](double aspect) {
    const double side = std::sqrt(usual_size_.width() * usual_size_.height());
    return QSize(16 * qRound(side * std::sqrt(aspect) / 16),
                 16 * qRound(side / std::sqrt(aspect) / 16));
  };
  offer("usual", usual_size_);
  offer("wide", shaped(26.0 / 15));
  offer("tall", shaped(15.0 / 26));
  offer("square", shaped(1));
  if (usual_size_.width() > 512) offer("720p", {1280, 720});
  const Request& request = draft_.settings.request;
  const QSize chosen(request.width.value_or(usual_size_.width()),
                     request.height.value_or(usual_size_.height()));
  offer("custom", chosen);
  sizes_->setCurrentIndex(sizes_->findData(chosen));
}

void JobForm::show_advice(const Advice& advice) {
  const ModelInfo model = advice.model.value_or(ModelInfo());
  QString about = QString::fromStdString(model.note.empty() ? model.family
                                                            : model.name + ": " + model.note + ".");
  if (!advice.model && advice.refusal.isEmpty())
    about = "The first video downloads it from Hugging Face.";
  about_model_->setText(model.vocabulary.empty() ? about : about + " Point here for its words.");
  about_model_->setToolTip(plain_tip(words_of(model)));
  pictures_->show_advice(advice);
  loras_->show_applied(model.loras);
  // What was used stays in sight while a mistake is being mended.
  if (!advice.used.empty() || !advice.model) controls_.show_used(advice.used);
  if (std::exchange(usual_size_, advice.usual_size) != advice.usual_size) show_sizes();
}

}  // namespace sparsp::ui
