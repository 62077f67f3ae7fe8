#pragma once

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "support/json_fwd.hpp"
#include "support/require.hpp"

namespace sparsp {

class UnfitNumber : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

template <typename Value, typename Sfinae>
struct CheckedSerializer : nlohmann::adl_serializer<Value, Sfinae> {};

template <std::integral Value>
  requires(!std::same_as<Value, bool> && !std::same_as<Value, char>)
struct CheckedSerializer<Value, void> : nlohmann::adl_serializer<Value> {
  static void from_json(const auto& json, Value& value) {
    constexpr double kLargestExact = 0x1p53;
    const auto take = [&](auto number) {
      value = static_cast<Value>(number);
      return std::in_range<Value>(number);
    };
    if (const auto* number = json.template get_ptr<const std::uint64_t*>()) {
      if (take(*number)) return;
    } else if (json.is_number_integer()) {
      if (take(json.template get_ref<const std::int64_t&>())) return;
    } else if (const auto real = json.template get<double>();
               std::abs(real) <= kLargestExact && real == std::floor(real)) {
      if (take(static_cast<std::int64_t>(real))) return;
    }
    throw UnfitNumber(json.dump() + " is not a whole number in the range that belongs there");
  }
};

template <typename Value>
  requires std::is_enum_v<Value>
struct CheckedSerializer<Value, void> : nlohmann::adl_serializer<Value> {
  static void from_json(const auto& json, Value& value) {
    value = static_cast<Value>(json.template get<std::underlying_type_t<Value>>());
  }
};

/// Valid, and without the zero bytes of UTF-16.
[[nodiscard]] bool is_utf8_text(std::string_view text);

/// Parses one JSON object. `origin` names it in the InvalidArgument thrown for anything else.
[[nodiscard]] Json parse_json(std::string_view text, const std::string& origin);

/// Reads a file that holds one JSON object, gzipped or not.
[[nodiscard]] Json read_json(const std::filesystem::path& path);

/// Runs `read`, and turns the JSON library's complaints into an InvalidArgument about `origin`.
template <typename Read>
auto interpret_json(const std::string& origin, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    const std::string_view detail = error.what();
    reject("{} is malformed: {}", origin, detail.substr(detail.find(']') + 2, 200));
  } catch (const UnfitNumber& error) {
    reject("{} is malformed: {}", origin, error.what());
  }
}

}  // namespace sparsp
