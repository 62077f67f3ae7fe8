#pragma once

#include "models/component.hpp"
#include "models/finding/model_folders.hpp"
#include "text/tokenizer.hpp"

namespace sparsp::wan {

struct FoundTokenizer {
  Tokenizer tokenizer;
  std::filesystem::path source;
};

/// Opens the tokenizer at `path`. Throws InvalidArgument unless it is that of this UMT5.
[[nodiscard]] FoundTokenizer open_tokenizer_for(const Component& encoder,
                                                const std::filesystem::path& path);

/// The tokenizer inside the encoder's file, or beside it or the transformer, or inside one of
/// `other_encoders`. Throws InvalidArgument if none fits.
[[nodiscard]] FoundTokenizer find_tokenizer(const Component& encoder,
                                            const std::filesystem::path& transformer,
                                            const std::vector<Paths>& other_encoders);

}  // namespace sparsp::wan
