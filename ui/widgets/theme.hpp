#pragma once

namespace sparsp::ui {

/// Sets the look of the whole application, the viewport included.
void apply_theme(bool is_dark);

}  // namespace sparsp::ui
