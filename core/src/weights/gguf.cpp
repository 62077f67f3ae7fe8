#include "weights/gguf.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "support/bytes.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

constexpr std::uint64_t kMostEntries = 100'000;
constexpr std::uint64_t kLongestList = 1U << 24U;
constexpr std::uint64_t kMostDimensions = 8;

enum ValueType : std::uint8_t { kUint32 = 4, kInt32 = 5, kFloat32 = 6, kString = 8, kArray = 9 };

std::string tensor_type_name(std::uint32_t number) {
  static const std::map<std::uint32_t, std::string> names{
      {0, "F32"},   {1, "F16"},   {2, "Q4_0"},    {3, "Q4_1"},    {6, "Q5_0"},  {7, "Q5_1"},
      {8, "Q8_0"},  {9, "Q8_1"},  {10, "Q2_K"},   {11, "Q3_K"},   {12, "Q4_K"}, {13, "Q5_K"},
      {14, "Q6_K"}, {15, "Q8_K"}, {20, "IQ4_NL"}, {23, "IQ4_XS"}, {30, "BF16"}};
  return names.contains(number) ? names.at(number) : fmt::format("GGML type {}", number);
}

class GgufHeader {
 public:
  GgufHeader(const std::string& origin, WeightFile& into)
      : origin_(origin), into_(into), rest_(into.file.contents().substr(4)) {}

  void read() {
    const auto version = number<std::uint32_t>();
    require(version == 2 || version == 3,
            "{} has GGUF version {}; SparSP reads 2 and 3, little-endian", origin_, version);
    const auto tensors = count_up_to<std::uint64_t>(kMostEntries, "tensors");
    for (auto keys = count_up_to<std::uint64_t>(kMostEntries, "keys"); keys > 0; --keys) read_key();
    std::map<std::string, std::uint64_t> offsets;
    for (std::uint64_t i = 0; i < tensors; ++i) {
      const std::string name(text());
      into_.tensors[name] = read_tensor(name);
      offsets[name] = number<std::uint64_t>();
    }
    const std::string_view contents = into_.file.contents();
    const std::size_t start = round_up(contents.size() - rest_.size(), alignment());
    for (auto& [name, tensor] : into_.tensors)
      locate(name, tensor, contents.substr(std::min(start, contents.size())), offsets[name]);
  }

 private:
  std::string_view take(std::uint64_t count, std::uint64_t size = 1) {
    require(count <= rest_.size() / size, "{} ends inside its header; download it again", origin_);
    const std::string_view taken = rest_.substr(0, count * size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename Number>
  Number number() {
    return value_in<Number>(take(sizeof(Number)));
  }
  template <typename Number>
  Number count_up_to(std::uint64_t most, const char* things) {
    const auto count = number<Number>();
    require(count <= most, "{} claims {} {}, over the limit of {}; it may be damaged", origin_,
            count, things, most);
    return count;
  }
  std::string_view text() {
    return take(count_up_to<std::uint64_t>(kLongestList, "bytes in one text"));
  }

  std::string_view numbers(std::uint32_t type, std::uint64_t count) {
    constexpr std::array<std::uint64_t, 13> kSizes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    require(type < kSizes.size() && kSizes[type] > 0,
            "{} is damaged: its header holds a value of type {}", origin_, type);
    return take(count, kSizes[type]);
  }

  void read_key() {
    std::string key(text());
    const auto type = number<std::uint32_t>();
    if (type == kString) {
      into_.metadata[key] = text();
    } else if (type == kUint32 || type == kInt32) {
      into_.metadata[key] = std::to_string(number<std::uint32_t>());
    } else if (type == kArray) {
      read_array(std::move(key));
    } else {
      numbers(type, 1);
    }
  }

  void read_array(std::string key) {
    const auto type = number<std::uint32_t>();
    const auto count = count_up_to<std::uint64_t>(kLongestList, "values in one list");
    for (std::uint64_t i = 0; type == kString && i < count; ++i) {
      const std::string_view piece = text();
      if (key == "tokenizer.ggml.tokens") into_.pieces.push_back(piece);
    }
    if (type == kString) return;
    const std::string_view values = numbers(type, count);
    if (type == kFloat32 && key == "tokenizer.ggml.scores")
      into_.piece_scores = values_in<float>(values);
    // Converters fold a tensor into rows of whole blocks, and note the shape that it had.
    if (type == kInt32 && remove_prefix(key, "comfy.gguf.orig_shape.")) {
      const auto sizes = values_in<std::int32_t>(values);
      true_shapes_[key] = {sizes.begin(), sizes.end()};
    }
  }

  StoredTensor read_tensor(const std::string& name) {
    Shape shape = values_in<std::int64_t>(
        take(count_up_to<std::uint32_t>(kMostDimensions, "dimensions"), sizeof(std::int64_t)));
    std::ranges::reverse(shape);
    const auto count = checked_element_count(shape);
    if (true_shapes_.contains(name)) shape = true_shapes_[name];
    require(count && count == checked_element_count(shape),
            "{} is damaged: tensor \"{}\" has an impossible shape", origin_, name);
    return {tensor_type_name(number<std::uint32_t>()), shape, {}};
  }

  [[nodiscard]] std::size_t alignment() const {
    const auto found = into_.metadata.find("general.alignment");
    const std::size_t bytes =
        found == into_.metadata.end() ? 32 : parse_number<std::uint32_t>(found->second).value_or(0);
    require(std::has_single_bit(bytes), "{} is damaged: its alignment is no power of two", origin_);
    return bytes;
  }

  void locate(const std::string& name, StoredTensor& tensor, std::string_view data,
              std::uint64_t offset) const {
    if (!tensor.is_readable()) return;
    const kernels::BlockLayout layout = layout_of(tensor.encoding());
    const std::int64_t count = element_count(tensor.shape);
    require(count % layout.values == 0, "{} is damaged: tensor \"{}\" is not whole blocks of {}",
            origin_, name, tensor.type);
    const auto bytes = static_cast<std::uint64_t>(layout.bytes_of(count));
    require(offset <= data.size() && bytes <= data.size() - offset,
            "{} ends at byte {}, before the end of tensor \"{}\"; download it again", origin_,
            into_.file.contents().size(), name);
    tensor.bytes = data.substr(offset, bytes);
  }

  const std::string& origin_;
  WeightFile& into_;
  std::string_view rest_;
  std::map<std::string, Shape> true_shapes_;
};

}  // namespace

void read_gguf(const std::string& origin, WeightFile& into) { GgufHeader(origin, into).read(); }

}  // namespace sparsp
