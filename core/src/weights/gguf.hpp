#pragma once

#include "weights/weight_file.hpp"

namespace sparsp {

/// Lists the tensors, metadata and vocabulary of the mapped file. Shapes come in PyTorch's order.
void read_gguf(const std::string& origin, WeightFile& into);

}  // namespace sparsp
