#include "support/config.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "support/json.hpp"

namespace sparsp {
namespace {

/// Levenshtein's, between a key as it was typed and one in lower case.
std::size_t edit_distance(std::string_view typed, std::string_view known) {
  std::vector<std::size_t> row(known.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : typed) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (std::tolower(letter) == known[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Config::Config(const std::filesystem::path& path)
    : Config(std::make_shared<Json>(read_json(path)), path.string()) {}

Config::Config(std::shared_ptr<const Json> values, std::string origin)
    : values_(std::move(values)), origin_(std::move(origin)) {}

Config Config::of(const std::string& text, const std::string& origin) {
  return {std::make_shared<Json>(parse_json(text, origin)), origin};
}

bool Config::has(const std::string& key) const {
  return values_->contains(key) && !values_->at(key).is_null();
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> names;
  for (const auto& item : values_->items()) names.push_back(item.key());
  return names;
}

Config Config::section(const std::string& key) const {
  if (!has(key)) return {std::make_shared<Json>(Json::object()), origin_};
  require(values_->at(key).is_object(), "\"{}\" in {} must be an object", key, origin_);
  return {std::shared_ptr<const Json>(values_, &values_->at(key)), origin_};
}

std::vector<Config> Config::sections(const std::string& key) const {
  if (!has(key)) return {};
  require(values_->at(key).is_array(), "\"{}\" in {} must be a list", key, origin_);
  std::vector<Config> items;
  for (const Json& item : values_->at(key)) {
    const std::string origin = fmt::format("{}[{}] of {}", key, items.size(), origin_);
    require(item.is_object(), "{} must be an object", origin);
    items.push_back({std::shared_ptr<const Json>(values_, &item), origin});
  }
  return items;
}

void Config::allow_only(std::initializer_list<std::string_view> known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::count(known, key) > 0 || key.starts_with('_') || key == "name" ||
        key == "note" || key == "comment")
      continue;
    const auto difference = [&](std::string_view name) {
      return static_cast<double>(edit_distance(key, name)) /
             static_cast<double>(std::max(key.size(), name.size()));
    };
    reject("{} has the unknown key {}; the nearest known one is \"{}\"", origin_, Json(key).dump(),
           std::ranges::min(known, {}, difference));
  }
}

template <typename Value>
Value Config::get(const std::string& key, Value fallback) const {
  if (!has(key)) return fallback;
  return interpret_json(fmt::format("\"{}\" in {}", key, origin_),
                        [&] { return values_->at(key).get<Value>(); });
}

template bool Config::get(const std::string&, bool) const;
template int Config::get(const std::string&, int) const;
template double Config::get(const std::string&, double) const;
template std::string Config::get(const std::string&, std::string) const;
template std::vector<bool> Config::get(const std::string&, std::vector<bool>) const;
template std::vector<int> Config::get(const std::string&, std::vector<int>) const;
template std::vector<float> Config::get(const std::string&, std::vector<float>) const;
template std::vector<std::string> Config::get(const std::string&, std::vector<std::string>) const;
template std::vector<std::vector<double>> Config::get(const std::string&,
                                                      std::vector<std::vector<double>>) const;

int Config::size(const std::string& key, int fallback, int most) const {
  const auto value = get<double>(key, fallback);
  require(value >= 1 && value <= most && value == std::floor(value),
          "\"{}\" in {} is {}; it must be a whole number from 1 to {}", key, origin_, value, most);
  return static_cast<int>(value);
}

void Config::expect(const std::string& key, const std::string& supported) const {
  if (has(key) && values_->at(key) != Json::parse(supported)) {
    reject("\"{}\" in {} is {}; SparSP supports only {}", key, origin_,
           values_->at(key).dump().substr(0, 80), supported);
  }
}

}  // namespace sparsp
