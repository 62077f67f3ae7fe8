#include "models/wan/tokenizer_search.hpp"

#include <algorithm>

#include "support/require.hpp"
#include "text/tokenizer_files.hpp"

namespace sparsp::wan {
namespace {

std::optional<Tokenizer> tokenizer_in(const WeightSet& file) {
  for (const auto& [name, tensor] : file.tensors()) {
    if (name.ends_with("spiece_model"))
      return tokenizer_from_sentencepiece(tensor.bytes, file.origin());
  }
  const WeightFile& header = *file.first_file();
  if (header.pieces.empty()) return std::nullopt;
  return tokenizer_from_pieces(header.pieces, header.piece_scores, file.origin());
}

Tokenizer open_any_tokenizer(const std::filesystem::path& path) {
  std::error_code error;
  if (!is_regular_file(path, error) || !WeightFile::looks_like_one(path))
    return open_tokenizer(path);
  const std::optional<Tokenizer> inside = tokenizer_in(WeightSet(path));
  if (!inside) reject("{} holds no tokenizer", path.string());
  return *inside;
}

/// Beside the encoder and the transformer, the places that are most surely UMT5's first.
Paths tokenizer_places(const std::filesystem::path& encoder,
                       const std::filesystem::path& transformer) {
  Paths places;
  for (const char* place :
       {"google/umt5-xxl", "umt5-xxl", "tokenizer", "../tokenizer", "../google/umt5-xxl", "."}) {
    for (const std::filesystem::path& part : {encoder, transformer}) {
      std::error_code error;
      const auto folder = (is_directory(part, error) ? part : part.parent_path()) / place;
      for (const char* name : {"tokenizer.json", "spiece.model"}) {
        const auto file = (folder / name).lexically_normal();
        if (exists(file, error) && std::ranges::count(places, file) == 0) places.push_back(file);
      }
    }
  }
  return places;
}

}  // namespace

FoundTokenizer open_tokenizer_for(const Component& encoder, const std::filesystem::path& path) {
  FoundTokenizer found{open_any_tokenizer(path), path};
  // An encoder's table is its vocabulary with a few spare rows: 384 for UMT5's 256,000 pieces.
  const int rows = encoder.config.get("vocab_size", 0);
  const int size = found.tokenizer.vocabulary_size;
  require(size <= rows && rows - size <= std::max(rows / 200, 16),
          "{} is another model's tokenizer: it has {} tokens, and {} has {}", path.string(), size,
          encoder.weights.origin(), rows);
  require(found.tokenizer.opening_ids.empty() && found.tokenizer.closing_ids == std::vector{1},
          "{} is another model's tokenizer: it does not end a text as UMT5's does", path.string());
  return found;
}

FoundTokenizer find_tokenizer(const Component& encoder, const std::filesystem::path& transformer,
                              const std::vector<Paths>& other_encoders) {
  const std::filesystem::path file = encoder.weights.origin();
  if (std::optional<Tokenizer> own = tokenizer_in(WeightSet(file))) return {*own, file};
  std::string obstacle;
  const auto first_that_fits = [&](const Paths& places) -> std::optional<FoundTokenizer> {
    for (const std::filesystem::path& place : places) {
      try {
        return open_tokenizer_for(encoder, place);
      } catch (const InvalidArgument& error) {
        if (obstacle.empty()) obstacle = fmt::format("; {}", error.what());
      }
    }
    return std::nullopt;
  };
  if (auto found = first_that_fits(tokenizer_places(file, transformer))) return *found;
  const std::string reason = obstacle;
  for (const Paths& files : other_encoders) {
    if (auto found = first_that_fits(files)) return *found;
  }
  reject("{} holds no tokenizer, so give tokenizer.json from google/umt5-xxl with --tokenizer{}",
         file.string(), reason);
}

}  // namespace sparsp::wan
