#pragma once

#include <map>

#include "weights/stored_tensor.hpp"

namespace sparsp {

/// Makes one tensor of an NVFP4 layer as ComfyUI stores it. Throws InvalidArgument for one whose
/// parts do not fit each other.
void absorb_nvfp4(const std::string& layer, std::map<std::string, StoredTensor>& tensors,
                  const std::string& origin);

/// From that row on, into contiguous rows in the host's memory.
void unpack_nvfp4(const StoredTensor& tensor, std::int64_t first_row,
                  const kernels::Matrix& output);

}  // namespace sparsp
