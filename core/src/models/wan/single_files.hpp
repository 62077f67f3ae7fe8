#pragma once

#include "models/component.hpp"

// Wan's parts in single files, named as in the original release and ComfyUI, or as in Diffusers.

namespace sparsp::wan {

Recognizer find_transformer;
Recognizer find_vae;

/// As describe_contents() words it.
[[nodiscard]] std::string describe_transformer(const Component& transformer);
/// Empty for a transformer that SparSP runs, and otherwise the variant's name.
[[nodiscard]] std::string unsupported_variant(const Component& transformer);

[[nodiscard]] std::string original_transformer_name(const std::string& name);

}  // namespace sparsp::wan
