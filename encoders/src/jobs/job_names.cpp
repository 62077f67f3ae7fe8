#include <algorithm>
#include <cctype>

#include "sparsp/jobs.hpp"

namespace sparsp {
namespace {

/// The first words, with nothing that means something in a path.
std::string slug_of(const std::string& text) {
  constexpr std::size_t kLongest = 60;
  std::string slug;
  for (const unsigned char c : text) {
    const bool continues_character = (c & 0xC0U) == 0x80U;
    if (slug.size() >= kLongest + (continues_character ? 3 : 0)) break;
    if (c >= 0x80 || std::isalnum(c) != 0) {
      slug += static_cast<char>(c);
    } else if (!slug.empty() && slug.back() != '-') {
      slug += '-';
    }
  }
  if (slug.ends_with('-')) slug.pop_back();
  return slug.empty() ? "untitled" : slug;
}

}  // namespace

std::filesystem::path Job::named(const std::filesystem::path& pattern) const {
  const std::filesystem::path& picture = !image.empty() ? image : !video.empty() ? video : extend;
  const std::map<std::string, std::string> fields{
      {"{seed}", std::to_string(request.seed)},
      {"{index}", std::to_string(index)},
      {"{prompt}", slug_of(request.prompt)},
      {"{image}", picture.empty() ? "none" : picture.stem()}};
  std::string name;
  for (std::string_view left = pattern.native(); !left.empty();) {
    const auto field =
        std::ranges::find_if(fields, [&](const auto& one) { return left.starts_with(one.first); });
    name += field != fields.end() ? field->second : left.substr(0, 1);
    left.remove_prefix(field != fields.end() ? field->first.size() : 1);
  }
  return name;
}

}  // namespace sparsp
