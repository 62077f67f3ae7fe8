#pragma once

#include <functional>
#include <vector>

#include "ui/jobs/advisor.hpp"

class QWidget;

namespace sparsp::ui {

/// Makes controls that edit the table's options in one RunSettings. Each key counts at once. An
/// empty control shows the value that will be used, and a word beside it where that comes from.
class OptionControls {
 public:
  /// `on_change` gets the option's name.
  OptionControls(RunSettings& settings, std::function<void(const std::string&)> on_change)
      : settings_(settings), on_change_(std::move(on_change)) {}

  [[nodiscard]] QWidget* make(const std::string& name);
  [[nodiscard]] QWidget* make_prompt(const std::string& name, int lines);
  /// With the word beside it.
  [[nodiscard]] QWidget* with_source(QWidget* control, const std::string& name);

  /// Brings all of them up to date. Text that was no value is dropped, unless it `is_typing`.
  void show_settings(bool is_typing);
  void show_used(const UsedValues& used);
  /// What is wrong with a text that is being typed, if anything.
  [[nodiscard]] QString mistake() const {
    return mistakes_.empty() ? "" : mistakes_.begin()->second;
  }

 private:
  [[nodiscard]] QWidget* make_edit(const Option& option);
  [[nodiscard]] QWidget* make_combo(const Option& option);
  [[nodiscard]] QString text_of(const Option& option) const;
  [[nodiscard]] UsedValue used(const Option& option) const;
  /// An empty text is the option's default.
  void store(const Option& option, const QString& text);

  RunSettings& settings_;
  std::function<void(const std::string&)> on_change_;
  UsedValues used_;
  std::map<std::string, QString> mistakes_;
  std::vector<std::function<void()>> updates_;
  bool is_typing_ = false;
};

}  // namespace sparsp::ui
