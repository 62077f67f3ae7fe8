#pragma once

#include "weights/adapter_scaling.hpp"

namespace sparsp {

/// The LoRA, LoKr or LoHa of a layer, with its DoRA magnitudes, at strength 1 and for no tensors
/// yet. Nothing if the layer has none of them. Throws InvalidArgument if a part is missing, or does
/// not fit the others.
[[nodiscard]] std::optional<LayerChange> read_product(const WeightSet& adapter,
                                                      const AdapterLayer& layer,
                                                      const AdapterScaling& scaling);

}  // namespace sparsp
