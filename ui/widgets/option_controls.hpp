#pragma once

#include <functional>
#include <vector>

#include "sparsp/options.hpp"

class QWidget;

namespace sparsp::ui {

/// Makes controls that edit the table's options in one RunSettings.
class OptionControls {
 public:
  OptionControls(RunSettings& settings, std::function<void()> on_change)
      : settings_(settings), on_change_(std::move(on_change)) {}

  /// It takes the option's name. `unset` is shown for no value, and `lines` is a text's height.
  [[nodiscard]] QWidget* make(const std::string& name, const char* unset = "Automatic",
                              int lines = 1);

  /// Brings all of them up to date.
  void show_settings();

 private:
  [[nodiscard]] QWidget* make_edit(const Option& option, const char* unset, int lines);
  template <typename Spin>
  [[nodiscard]] QWidget* make_spin(const Option& option, const char* unset);
  [[nodiscard]] QWidget* make_combo(const Option& option, const char* unset);
  [[nodiscard]] std::string text_of(const Option& option) const;
  /// An empty text is the option's default.
  void store(const Option& option, const std::string& text);

  RunSettings& settings_;
  std::function<void()> on_change_;
  std::vector<std::function<void()>> updates_;
  bool is_showing_ = false;
};

}  // namespace sparsp::ui
