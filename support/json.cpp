#include "support/json.hpp"

#include <zlib.h>

#include <array>
#include <memory>

namespace sparsp {
namespace {

constexpr std::size_t kLargestJsonBytes = std::size_t{256} << 20U;
constexpr int kDeepestNesting = 64;

/// zlib reads plain files too.
std::string read_text(const std::filesystem::path& path) {
  std::error_code error;
  const bool is_file = is_regular_file(path, error);
  require(is_file, "cannot read {}: {}", path.string(),
          error ? error.message() : "it is not a regular file");
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) reject("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  std::string text;
  std::array<char, 65536> piece{};
  int count = 0;
  while (text.size() <= kLargestJsonBytes &&
         (count = gzread(file.get(), piece.data(), piece.size())) > 0) {
    text.append(piece.data(), static_cast<std::size_t>(count));
  }
  require(count >= 0, "{} is a damaged gzip file", path.string());
  return text;
}

// The library copies and prints values recursively, so deep nesting would overflow the stack.
void check_nesting(std::string_view text, const std::string& origin) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kDeepestNesting) {
      reject("{} nests deeper than {} levels", origin, kDeepestNesting);
    }
  }
}

}  // namespace

bool is_utf8_text(std::string_view text) {
  try {
    std::ignore = Json(text).dump();
  } catch (const Json::type_error&) {
    return false;
  }
  return text.find('\0') == std::string_view::npos;
}

Json parse_json(std::string_view text, const std::string& origin) {
  require(text.size() <= kLargestJsonBytes, "{} holds over {} MiB of JSON", origin,
          kLargestJsonBytes >> 20U);
  check_nesting(text, origin);
  Json value = interpret_json(origin, [&] { return Json::parse(text); });
  require(value.is_object(), "{} must hold a JSON object, not {}", origin, value.type_name());
  return value;
}

Json read_json(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  require(!text.empty(), "{} is empty", path.string());
  try {
    return parse_json(text, path.string());
  } catch (const InvalidArgument&) {
    require(text.size() > kLargestJsonBytes || is_utf8_text(text),
            "{} is not UTF-8 text; save it as UTF-8", path.string());
    throw;
  }
}

}  // namespace sparsp
