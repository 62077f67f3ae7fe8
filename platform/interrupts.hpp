#pragma once

namespace sparsp {

/// From now on, the first signal only sets is_interrupted(); a later one ends the program at once.
void catch_interrupts();
[[nodiscard]] bool is_interrupted();

}  // namespace sparsp
