#include <algorithm>
#include <cstring>

#include "platform/mapped_file.hpp"
#include "sparsp/mask.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

/// The text between `opening` and the next `closing`; empty if either is missing.
std::string_view between(std::string_view text, std::string_view opening, char closing) {
  const std::size_t start = text.find(opening);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + opening.size());
  return text.find(closing) == std::string_view::npos ? "" : text.substr(0, text.find(closing));
}

}  // namespace

BlockMask BlockMask::load(const std::filesystem::path& npy) {
  const MappedFile file(npy);
  const std::string name = npy.string();
  std::string_view contents = file.contents();
  require(contents.size() >= 12 && contents.starts_with("\x93NUMPY"), "{} is not a .npy file",
          name);
  const std::size_t length_bytes = contents[6] == 1 ? 2 : 4;
  std::uint32_t header_length = 0;
  std::memcpy(&header_length, &contents[8], length_bytes);
  contents.remove_prefix(8 + length_bytes);
  require(header_length <= contents.size(), "{} ends inside its header", name);
  require(header_length <= UINT16_MAX, "{} has a header of {} bytes, over the limit of {}", name,
          header_length, UINT16_MAX);
  std::string header(contents.substr(0, header_length));
  contents.remove_prefix(header_length);
  std::erase(header, ' ');
  std::ranges::replace(header, '"', '\'');

  const std::string_view type = between(header, "'descr':'", '\'');
  require(type.ends_with("b1") || type.ends_with("u1") || type.ends_with("i1"),
          "{} holds values of type \"{}\"; save the mask with .astype(bool)", name, type);
  const std::string_view shape_text = between(header, "'shape':(", ')');
  std::vector<std::size_t> shape;
  for (const std::string& size : split(shape_text, ',')) {
    if (!size.empty()) shape.push_back(parse_number<std::uint16_t>(size).value_or(0));
  }
  if (shape.size() == 2) shape.insert(shape.begin(), 1);
  require(shape.size() == 3 && shape[0] > 0 && shape[1] > 0 && shape[1] == shape[2],
          "{} has shape ({}); a mask is [heads, blocks, blocks] or [blocks, blocks]", name,
          shape_text);
  const std::size_t heads = shape[0];
  const std::size_t blocks = shape[1];
  require(contents.size() >= heads * blocks * blocks, "{} holds {} values, but its shape needs {}",
          name, contents.size(), heads * blocks * blocks);

  const bool is_column_major = header.find("'fortran_order':True") != std::string::npos;
  BlockMask mask(static_cast<int>(heads), static_cast<int>(blocks));
  for (int head = 0; head < mask.heads(); ++head) {
    for (int query = 0; query < mask.blocks(); ++query) {
      for (int key = 0; key < mask.blocks(); ++key) {
        const std::size_t index = is_column_major ? (key * blocks + query) * heads + head
                                                  : (head * blocks + query) * blocks + key;
        if (contents[index] != 0) mask.keep(head, query, key);
      }
    }
  }
  return mask;
}

}  // namespace sparsp
