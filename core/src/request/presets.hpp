#pragma once

#include "models/architecture.hpp"
#include "sparsp/hardware.hpp"
#include "sparsp/request.hpp"

// What a request's preset and speed stand for. Either only fills in what is left open.

namespace sparsp {

/// A model's defaults, as the preset and the speed of `asked` change them.
[[nodiscard]] Request defaults_for(const Request& asked, Request defaults,
                                   const Architecture& model);

/// The precision to ask of a GPU.
[[nodiscard]] Precision precision_for(Speed speed, Precision asked);

}  // namespace sparsp
