#pragma once

#include <vector>

#include "ui/jobs/job.hpp"

namespace sparsp::ui {

/// All that the form holds.
struct Draft {
  RunSettings settings;
  QString seeds = "0";  ///< As `--seed` takes them.
};

/// Undo and redo. The keys typed into one field in a row are one step.
class FormHistory {
 public:
  /// `field` is empty for a change that is a step of its own.
  void add(const Draft& draft, const std::string& field) {
    if (draft.seeds == now().seeds && to_json(draft.settings) == to_json(now().settings)) return;
    if (field.empty() || field != latest_field_) ++place_;
    drafts_.resize(place_ + 1);
    drafts_[place_] = draft;
    latest_field_ = field;
  }

  [[nodiscard]] bool can_go(int steps) const {
    return place_ + steps >= 0 && place_ + steps < std::ssize(drafts_);
  }
  const Draft& go(int steps) {
    if (can_go(steps)) place_ += steps;
    latest_field_.clear();
    return now();
  }

  void start_at(const Draft& draft) {
    *this = {};
    drafts_[0] = draft;
  }

 private:
  [[nodiscard]] const Draft& now() const { return drafts_[place_]; }

  std::vector<Draft> drafts_{1};
  int place_ = 0;
  std::string latest_field_;
};

}  // namespace sparsp::ui
