#include "ui/cards/cards_place.hpp"

#include <QCheckBox>
#include <QMenu>
#include <QSpinBox>
#include <QTabBar>
#include <ranges>

#include "ui/widgets/controls.hpp"

namespace sparsp::ui {
namespace {

constexpr std::array kPageNames{"Time and links", "Attention", "Timeline", "What if"};

}  // namespace

CardsPlace::CardsPlace(Shell& shell, QMenu& menu)
    : shell_(shell),
      scene_(shell.selection.scene()),
      head_(new QWidget),
      clips_(narrow_combo("clips")),
      verdict_(plain_label("verdict", QPalette::WindowText)),
      footnote_(plain_label("footnote")),
      tabs_(new QTabBar) {
  QFont large = verdict_->font();
  large.setPointSizeF(1.3 * large.pointSizeF());
  verdict_->setFont(large);
  verdict_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  clips_->setPlaceholderText("No clip");
  clips_->setAccessibleName("Clip");
  connect(clips_, &QComboBox::activated, this, [this] {
    if (const QString folder = clips_->currentData().toString(); !folder.isEmpty())
      shell_.selection.select({folder});
  });
  tabs_->setObjectName("pages");
  tabs_->setDrawBase(false);
  tabs_->setExpanding(false);
  tabs_->setUsesScrollButtons(false);
  for (const char* name : kPageNames) tabs_->addTab(name);
  connect(tabs_, &QTabBar::currentChanged, this, [this] {
    scene_.page = page();
    poll();
    shell_.redraw();
  });
  head_->setFocusProxy(tabs_);
  auto* row = new QHBoxLayout;
  QVBoxLayout* column = column_in(head_);
  for (QWidget* widget : std::initializer_list<QWidget*>{clips_, verdict_, footnote_})
    column->addWidget(widget);
  column->addLayout(row);
  row->addWidget(tabs_);
  row->addStretch(1);
  add_controls(*row);
  add_actions(menu);
}

Page CardsPlace::page() const { return static_cast<Page>(tabs_->currentIndex() + 1); }

void CardsPlace::add_counter(QHBoxLayout& row, const Counter& counter) {
  auto* spin = new QSpinBox;
  spin->setObjectName(counter.name);
  spin->setFocusPolicy(Qt::StrongFocus);
  spin->setKeyboardTracking(false);
  spin->setSpecialValueText(counter.none);
  auto* label = new QLabel(counter.label);
  label->setBuddy(spin);
  row.addWidget(label);
  row.addWidget(spin);
  // A count is as users say it already.
  const int offset = counter.value == &Scene::what_if_ranks ? 0 : 1;
  connect(spin, &QSpinBox::valueChanged, this, [this, offset, value = counter.value](int number) {
    scene_.*value = number - offset;
    if (value == &Scene::step || value == &Scene::layer) scene_.follows_run = false;
    shell_.redraw();
  });
  updates_.emplace_back([this, spin, label, counter, offset] {
    const bool is_shown = scene_.has_run() && std::ranges::count(counter.pages, page()) > 0;
    spin->setVisible(is_shown);
    label->setVisible(is_shown);
    if (!is_shown) return;
    const QSignalBlocker quiet(spin);
    const int least = counter.value == &Scene::step ? scene_.summary().first_step() + 1
                      : counter.none == nullptr     ? 1
                                                    : 0;
    const int most = counter.count(scene_.summary());
    // Either would drop what is being typed.
    if (spin->minimum() != least || spin->maximum() != most) spin->setRange(least, most);
    if (spin->value() != scene_.*counter.value + offset)
      spin->setValue(scene_.*counter.value + offset);
  });
}

void CardsPlace::add_switch(QHBoxLayout& row, const char* name, const QString& text,
                            bool Scene::* value, std::vector<Page> pages) {
  auto* box = new QCheckBox(text);
  box->setObjectName(name);
  row.addWidget(box);
  connect(box, &QCheckBox::clicked, this, [this, value](bool is_on) {
    scene_.*value = is_on;
    shell_.redraw();
  });
  updates_.emplace_back([this, box, value, pages = std::move(pages)] {
    box->setVisible(scene_.has_run() && std::ranges::count(pages, page()) > 0);
    box->setChecked(scene_.*value);
  });
}

void CardsPlace::add_controls(QHBoxLayout& row) {
  constexpr int kMostRanks = 16;
  const std::vector by_layer{Page::blocks, Page::timeline, Page::what_if};
  using Run = const RunSummary&;
  for (const Counter& counter : std::vector<Counter>{
           {"what-if-ranks",
            "&Ranks",
            &Scene::what_if_ranks,
            {Page::what_if},
            [](Run) { return kMostRanks; }},
           {"step", "&Step", &Scene::step, by_layer,
            [](Run run) { return static_cast<int>(run.steps.size()); }},
           {"layer", "&Layer", &Scene::layer, by_layer, [](Run run) { return run.layout.layers; }},
           {"head",
            "&Head",
            &Scene::head,
            {Page::blocks},
            [](Run run) { return run.layout.shape.heads; },
            "All"},
           {"block",
            "&Block",
            &Scene::pinned_block,
            {Page::blocks},
            [](Run run) { return run.blocks(); },
            "None"},
           {"time", "La&tent frame", &Scene::time, {Page::blocks}, [](Run run) {
              return run.layout.grid[0];
            }}})
    add_counter(row, counter);
  add_switch(row, "by-rank", "B&y rank", &Scene::groups_by_rank, {Page::blocks});
  add_switch(row, "whole-step", "&Whole step", &Scene::shows_whole_step, {Page::timeline});
  add_switch(row, "latest", "L&atest", &Scene::follows_run, by_layer);
}

void CardsPlace::add_actions(QMenu& menu) {
  for (int index = 0; index < std::ssize(kPageNames); ++index) {
    shell_.add_action(menu, kPageNames.at(index), "", {{QString("Ctrl+%1").arg(index + 4)}},
                      [this, index] {
                        shell_.go_to(Place::cards);
                        tabs_->setCurrentIndex(index);
                      });
  }
  menu.addSeparator();
  const auto add_move = [&](const char* text, const QList<QKeySequence>& keys, double zoom,
                            QPointF pan) {
    shell_.add_action(menu, text, "", keys, [this, zoom, pan] {
      scene_.zoom += zoom;
      scene_.pan += pan;
      shell_.redraw();
    });
  };
  add_move("Zoom in", {{"Ctrl++"}, {"Ctrl+="}}, 2, {});
  add_move("Zoom out", {{"Ctrl+-"}}, -2, {});
  add_move("Pan left", {{"Alt+Shift+Left"}}, 0, {-0.25, 0});
  add_move("Pan right", {{"Alt+Shift+Right"}}, 0, {0.25, 0});
  add_move("Pan up", {{"Alt+Shift+Up"}}, 0, {0, -0.25});
  add_move("Pan down", {{"Alt+Shift+Down"}}, 0, {0, 0.25});
}

void CardsPlace::show_jobs() {
  if (head_->isHidden()) return;
  const Selection& selection = shell_.selection;
  clips_->clear();
  if (!selection.recording().isEmpty()) clips_->addItem(selection.title(), "");
  for (const Job& job : std::views::reverse(shell_.queue.library().jobs())) {
    if (job.state != JobState::waiting || &job == selection.job())
      clips_->addItem(job.title(), job.folder);
  }
  clips_->setCurrentIndex(clips_->findData(selection.folders().value(0, "")));
}

void CardsPlace::poll() {
  if (head_->isHidden()) return;
  const auto held = scene_.run ? scene_.run->lock() : std::unique_lock<std::mutex>();
  if (scene_.has_run() && scene_.what_if_ranks == 0)
    scene_.what_if_ranks = std::max(scene_.summary().ranks(), 2);
  verdict_->setText(scene_.verdict ? scene_.verdict->sentence
                                   : "There is no verdict without a run's steps.");
  footnote_->setText(scene_.verdict ? scene_.verdict->footnote : "");
  footnote_->setVisible(!footnote_->text().isEmpty());
  for (const auto& update : updates_) update();
}

}  // namespace sparsp::ui
