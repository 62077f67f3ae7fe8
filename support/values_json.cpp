#include "support/values_json.hpp"

namespace sparsp {

Json values_as_json(const OptionValues& values) {
  Json json = Json::object();
  for (const auto& [name, texts] : values) {
    Json list = Json::array();
    for (const std::string& text : texts)
      list.push_back(is_utf8_text(text)
                         ? Json(text)
                         : Json(std::vector<std::uint8_t>(text.begin(), text.end())));
    json[name] = list.size() == 1 ? list[0] : list;
  }
  return json;
}

std::string text_from_json(const Json& json) {
  if (!json.is_array()) return json.get<std::string>();
  std::string text;
  for (const Json& byte : json) text += static_cast<char>(byte.get<int>());
  return text;
}

OptionValues values_from_json(const Json& json) {
  OptionValues values;
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
    const bool is_list = value.is_array() && !value.at(0).is_number();
    for (const Json& text : is_list ? value : Json::array({value}))
      values[name].push_back(text_from_json(text));
  }
  return values;
}

}  // namespace sparsp
