#pragma once

#include <memory>

#include "weights/weight_file.hpp"

namespace sparsp {

/// Makes the scales and markers of FP8 and int8 layers part of their weights, and drops them from
/// `tensors`. Markers may also lie in the headers of `files`. Throws InvalidArgument for any other
/// quantisation, and for a scale or a rotation that would go unread.
void absorb_quantisation(std::map<std::string, StoredTensor>& tensors,
                         std::span<const std::shared_ptr<const WeightFile>> files,
                         const std::string& origin);

}  // namespace sparsp
