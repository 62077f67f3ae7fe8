#include "ui/create/picker.hpp"

#include <QDialogButtonBox>
#include <QLineEdit>
#include <QListWidget>
#include <QPushButton>
#include <QTimer>

#include "ui/widgets/controls.hpp"

namespace sparsp::ui {

Picker::Picker(QWidget* parent, const QString& title, std::function<void(const QString&)> on_choice)
    : QDialog(parent),
      on_choice_(std::move(on_choice)),
      search_(new QLineEdit),
      offers_(new QListWidget),
      state_(plain_label("picker-state")),
      buttons_(new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel)) {
  constexpr int kPollMilliseconds = 50;
  setObjectName("picker");
  setWindowTitle(title);
  setAttribute(Qt::WA_DeleteOnClose);
  resize(52 * fontMetrics().height(), 36 * fontMetrics().height());
  search_->setPlaceholderText("Search");
  offers_->setObjectName("offers");
  offers_->setWordWrap(true);
  offers_->setResizeMode(QListView::Adjust);
  offers_->setAlternatingRowColors(true);
  offers_->setSpacing(2);
  offers_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  auto* column = new QVBoxLayout(this);
  column->addWidget(search_);
  column->addWidget(offers_);
  column->addWidget(state_);
  column->addWidget(buttons_);
  connect(search_, &QLineEdit::textChanged, this, &Picker::search);
  connect(offers_, &QListWidget::itemDoubleClicked, this, &QDialog::accept);
  connect(buttons_, &QDialogButtonBox::accepted, this, &QDialog::accept);
  connect(buttons_, &QDialogButtonBox::rejected, this, &QDialog::reject);
  connect(this, &QDialog::accepted, this, [this] {
    if (offers_->currentItem() != nullptr) on_choice_(current());
  });
  auto* timer = new QTimer(this);
  connect(timer, &QTimer::timeout, this, [this] {
    const auto found = finder_.poll();
    if (!found) return;
    show_offers(found->result);
    state_->setText(found->result.empty() && found->error.isEmpty()
                        ? "There are none. Name ComfyUI's folder, or open a file."
                        : found->error);
  });
  timer->start(kPollMilliseconds);
}

void Picker::list(const std::function<Offers()>& find) {
  state_->setText("Looking…");
  finder_.start(find);
}

void Picker::add_button(const char* name, const QString& text,
                        const std::function<void()>& action) {
  QPushButton* button = buttons_->addButton(text, QDialogButtonBox::ResetRole);
  button->setObjectName(name);
  button->setAutoDefault(false);
  connect(button, &QPushButton::clicked, this, action);
}

void Picker::choose_file(const QString& path) {
  if (path.isEmpty()) return;
  on_choice_(path);
  reject();
}

QString Picker::current() const {
  const QListWidgetItem* item = offers_->currentItem();
  return item != nullptr ? item->data(Qt::UserRole).toString() : "";
}

void Picker::show_offers(const Offers& offers) {
  offers_->clear();
  for (const Offer& offer : offers) {
    auto* item = new QListWidgetItem(offer.name + "\n" + offer.about, offers_);
    item->setData(Qt::UserRole, offer.path);
    if (offer.is_lacking) item->setForeground(palette().brightText());
  }
  search();
}

void Picker::search() {
  offers_->setCurrentRow(-1);
  for (int row = 0; row < offers_->count(); ++row) {
    QListWidgetItem& item = *offers_->item(row);
    item.setHidden(!has_all_words(item.text(), search_->text()));
    if (!item.isHidden() && offers_->currentRow() < 0) offers_->setCurrentRow(row);
  }
}

}  // namespace sparsp::ui
