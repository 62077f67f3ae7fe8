// Shows the text stages to the tests that compare them with Python's libraries.
// Standard input: {"tokenizer": FILE, "encoder": FOLDER or "", "device": D, "prompts": [...]}.

#include <iostream>

#include "device/open_devices.hpp"
#include "models/t5_encoder.hpp"
#include "support/json.hpp"
#include "text/clean_prompt.hpp"
#include "text/tokenizer.hpp"

int main() try {
  using namespace sparsp;
  const Json request = Json::parse(std::cin);
  const Tokenizer tokenizer(request.at("tokenizer").get<std::string>());
  Json answer;
  for (const std::string prompt : request.at("prompts")) {
    answer["cleaned"].push_back(clean_prompt(prompt));
    answer["ids"].push_back(tokenizer.encode(prompt, 512).ids);
    answer["cleaned_ids"].push_back(tokenizer.encode(clean_prompt(prompt), 512).ids);
  }
  if (const std::string folder = request.at("encoder"); !folder.empty()) {
    const OpenDevices devices = open_devices(request.at("device"), 1);
    devices.whole->make_current();
    answer["states"] =
        T5Encoder(folder).encode(*devices.whole, DType::f32, answer["ids"], [](int) {});
  }
  std::cout << answer;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
