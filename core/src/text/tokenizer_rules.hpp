#pragma once

#include "support/json_fwd.hpp"
#include "text/tokenizer.hpp"

namespace sparsp {

/// Follows the rules of a tokenizer.json, for Unigram and byte-level BPE, and refuses those it
/// lacks.
[[nodiscard]] Tokenizer tokenizer_from_rules(const Json& rules, const std::string& origin);

}  // namespace sparsp
