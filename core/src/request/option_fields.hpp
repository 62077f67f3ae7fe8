#pragma once

#include <fmt/format.h>

#include "sparsp/names.hpp"
#include "sparsp/options.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "support/units.hpp"

// How a field of each type becomes an option.

namespace sparsp::option_fields {

using Kind = Option::Kind;
using Texts = std::vector<std::string>;

/// Each has describe(), parse() and print().
template <typename Value>
struct Codec;

template <>
struct Codec<std::string> {
  static void describe(Option& option) {
    if (option.value_name.empty()) option.value_name = "TEXT";
  }
  static void parse(const Option& /*option*/, const std::string& text, std::string& value) {
    value = text;
  }
  static Texts print(const std::string& value) { return {value}; }
};

template <>
struct Codec<std::filesystem::path> {
  static void describe(Option& option) {
    option.kind = Kind::file;
    if (option.value_name.empty()) option.value_name = "FILE";
  }
  static void parse(const Option& option, const std::string& text, std::filesystem::path& value) {
    require(!text.empty(), "{} needs a name", option.name);
    value = text;
  }
  static Texts print(const std::filesystem::path& value) {
    return value.empty() ? Texts() : Texts{value.string()};
  }
};

template <>
struct Codec<bool> {
  static void describe(Option& option) { option.kind = Kind::flag; }
  static void parse(const Option& option, const std::string& text, bool& value) {
    require(text == "true" || text == "false", "{} must be true or false", option.name);
    value = text == "true";
  }
  static Texts print(bool value) { return {value ? "true" : "false"}; }
};

template <typename Number>
  requires std::is_arithmetic_v<Number>
struct Codec<Number> {
  static void describe(Option& option) {
    option.kind = std::is_integral_v<Number> ? Kind::integer : Kind::number;
    if (option.value_name.empty()) option.value_name = std::is_integral_v<Number> ? "N" : "X";
  }
  static void parse(const Option& option, const std::string& text, Number& value) {
    value = require_number<Number>(option.name, text);
  }
  static Texts print(Number value) { return {fmt::to_string(value)}; }
};

template <typename Choice>
  requires std::is_enum_v<Choice>
struct Codec<Choice> {
  static void describe(Option& option) {
    option.kind = Kind::choice;
    for (const auto& entry : names_like(Choice())) option.choices.push_back(entry.first);
    option.value_name = fmt::to_string(fmt::join(option.choices, "|"));
  }
  static void parse(const Option& option, const std::string& text, Choice& value) {
    const std::optional<Choice> named = value_named<Choice>(text);
    if (!named) reject("{} is \"{}\"; it must be one of {}", option.name, text, option.value_name);
    value = *named;
  }
  static Texts print(Choice value) { return {name_of(value)}; }
};

template <typename Value>
struct Codec<std::optional<Value>> {
  static void describe(Option& option) { Codec<Value>::describe(option); }
  static void parse(const Option& option, const std::string& text, std::optional<Value>& value) {
    Value parsed{};
    Codec<Value>::parse(option, text, parsed);
    value = parsed;
  }
  static Texts print(const std::optional<Value>& value) {
    return value ? Codec<Value>::print(*value) : Texts();
  }
};

template <>
struct Codec<std::vector<Lora>> {
  static void describe(Option& option) { option.kind = Kind::loras; }
  static void parse(const Option& /*option*/, const std::string& text, std::vector<Lora>& loras) {
    loras.push_back(Lora::parse(text));
  }
  static Texts print(const std::vector<Lora>& loras) {
    Texts texts;
    for (const Lora& lora : loras) {
      texts.push_back(fmt::format("{}:{}", lora.file.string(), lora.strength));
      if (lora.strength_2) texts.back() += fmt::format(",{}", *lora.strength_2);
    }
    return texts;
  }
};

template <>
struct Codec<std::vector<double>> {
  static void describe(Option& option) { option.value_name = "X,X,..."; }
  static void parse(const Option& option, const std::string& text, std::vector<double>& numbers) {
    std::vector<double> parsed;
    for (const std::string& word : split(replace_all(text, ",", " "), ' ')) {
      if (!word.empty()) parsed.push_back(require_number<double>(option.name, word));
    }
    numbers = parsed;
  }
  static Texts print(const std::vector<double>& numbers) {
    return numbers.empty() ? Texts() : Texts{fmt::to_string(fmt::join(numbers, ","))};
  }
};

/// A text that is unset while it is empty.
struct OptionalText : Codec<std::string> {
  static Texts print(const std::string& value) { return value.empty() ? Texts() : Texts{value}; }
};

/// Bytes, which are written in GiB.
struct MemoryCodec {
  static void describe(Option& option) { option.kind = Kind::number; }
  static void parse(const Option& option, const std::string& text,
                    std::optional<std::uint64_t>& bytes) {
    bytes = parse_memory(text);
    require(bytes.has_value(), "{} is \"{}\"; it must be an amount such as 22, 7.5GiB or 900MiB",
            option.name, text);
  }
  static Texts print(const std::optional<std::uint64_t>& bytes) {
    return bytes ? Texts{fmt::format("{:.7g}", static_cast<double>(*bytes) / 0x1p30)} : Texts();
  }
};

template <typename Owner>
auto& part_of(auto& settings) {
  if constexpr (std::is_same_v<Owner, Request>) {
    return settings.request;
  } else if constexpr (std::is_same_v<Owner, Hardware>) {
    return settings.hardware;
  } else if constexpr (std::is_same_v<Owner, ModelFiles>) {
    return settings.files;
  } else {
    return settings;
  }
}

/// Completes `option` for that field.
template <typename Value, typename Owner, typename Text = Codec<Value>>
Option field(Value Owner::* member, Option option, Text /*codec*/ = {}) {
  Text::describe(option);
  if (std::is_same_v<Owner, Hardware>) option.scope = Option::Scope::hardware;
  if (std::is_same_v<Owner, ModelFiles>) option.scope = Option::Scope::model;
  if (std::is_same_v<Owner, RunSettings> && option.name != "model")
    option.scope = Option::Scope::media;
  option.set = [member, named = option](RunSettings& settings, const std::string& text) {
    Text::parse(named, text, part_of<Owner>(settings).*member);
  };
  option.get = [member](const RunSettings& settings) {
    return Text::print(part_of<Owner>(settings).*member);
  };
  option.reset = [member](RunSettings& settings) {
    part_of<Owner>(settings).*member = Owner().*member;
  };
  return option;
}

}  // namespace sparsp::option_fields
