#pragma once

#include "weights/tensor_alias.hpp"

namespace sparsp::hunyuan {

/// What Tencent's release and ComfyUI call one of the transformer's tensors. A tensor that they
/// keep fused with others has names only if it is the first of those.
[[nodiscard]] std::vector<TensorAlias> original_names(std::string name);

}  // namespace sparsp::hunyuan
