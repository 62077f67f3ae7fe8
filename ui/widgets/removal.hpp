#pragma once

#include "ui/widgets/place.hpp"

namespace sparsp::ui {

/// Moves the selected jobs to the trash. Where there is none, it asks before deleting.
void remove_selected(Shell& shell, QWidget* parent);

}  // namespace sparsp::ui
