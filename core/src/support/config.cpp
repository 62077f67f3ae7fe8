#include "support/config.hpp"

#include "support/json.hpp"

namespace sparsp {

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
