#pragma once

#include "weights/checkpoint.hpp"

namespace sparsp {

/// Whether the file's tensors are changes to a model, rather than a model.
[[nodiscard]] bool is_lora(const Checkpoint& file);

/// Makes `model` load with the LoRA added, `strength` times. Its keys may name a tensor as the
/// model does, or as `other_name` does. Returns the keys that fit nothing in the model.
[[nodiscard]] std::vector<std::string> add_lora(Checkpoint& model, const Checkpoint& lora,
                                                double strength,
                                                const Checkpoint::Rename& other_name);

}  // namespace sparsp
