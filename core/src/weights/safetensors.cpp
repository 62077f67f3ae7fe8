#include "weights/safetensors.hpp"

#include "support/bytes.hpp"
#include "support/json.hpp"
#include "support/numbers.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kLengthBytes = 8;
constexpr std::size_t kLongestHeaderBytes = 100'000'000;  // as in the format's own library

StoredTensor locate(const std::string& origin, const std::string& name, const Json& entry,
                    std::string_view contents, std::size_t data_start) {
  StoredTensor tensor{entry.at("dtype").get<std::string>(), entry.at("shape").get<Shape>(), {}};
  const auto [begin, end] = entry.at("data_offsets").get<std::array<std::uint64_t, 2>>();
  require(end <= contents.size() - data_start,
          "{} ends at byte {}, but tensor \"{}\" needs {}; download it again", origin,
          contents.size(), name, data_start + end);
  const std::optional<std::int64_t> count = checked_element_count(tensor.shape);
  const std::uint64_t size = element_bytes(tensor.type);
  require(count && begin <= end && (size == 0 || *count * size == end - begin),
          "{} is damaged: tensor \"{}\" of shape {} does not fill bytes {} to {}", origin, name,
          describe(tensor.shape), begin, end);
  tensor.bytes = contents.substr(data_start + begin, end - begin);
  return tensor;
}

}  // namespace

std::uint64_t element_bytes(const std::string& type) {
  static const std::map<std::string, std::uint64_t> sizes{
      {"F64", 8},  {"I64", 8}, {"U64", 8}, {"F32", 4}, {"I32", 4}, {"U32", 4},     {"F16", 2},
      {"BF16", 2}, {"I16", 2}, {"U16", 2}, {"I8", 1},  {"U8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1}};
  const auto found = sizes.find(type);
  return found == sizes.end() ? 0 : found->second;
}

bool starts_as_safetensors(std::string_view contents) {
  return contents.size() > kLengthBytes && contents[kLengthBytes] == '{';
}

void read_safetensors(const std::string& origin, WeightFile& into) {
  const std::string_view contents = into.file.contents();
  const auto length = value_in<std::uint64_t>(contents);
  require(length <= contents.size() - kLengthBytes,
          "{} ends at byte {}, inside its header of {} bytes; download it again", origin,
          contents.size(), length);

  require(length <= kLongestHeaderBytes, "{} has a header of {} bytes, over the limit of {}",
          origin, length, kLongestHeaderBytes);

  const std::string header_name = "the header of " + origin;
  const Json header = parse_json(contents.substr(kLengthBytes, length), header_name);
  interpret_json(header_name, [&] {
    for (const auto& [name, entry] : header.items()) {
      if (name != "__metadata__") {
        into.tensors[name] = locate(origin, name, entry, contents, kLengthBytes + length);
      } else if (!entry.is_null()) {
        entry.get_to(into.metadata);
      }
    }
  });
}

void write_safetensors(PendingFile& file, const NamedTensors& tensors,
                       const std::map<std::string, std::string>& metadata) {
  Json header = {{"__metadata__", metadata}};
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t end = offset + tensor.bytes.size();
    header[name] = {
        {"dtype", tensor.type}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), kLengthBytes), ' ');
  const std::uint64_t length = text.size();
  file.write(raw_bytes_of(length));
  file.write(text);
  for (const auto& entry : tensors) file.write(entry.second.bytes);
}

}  // namespace sparsp
