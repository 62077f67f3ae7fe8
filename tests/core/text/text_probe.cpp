// Shows the text stages to the tests that compare them with Python's libraries.
// Standard input: {"tokenizer": PATH, "encoder": FOLDER or "", "device": D, "prompts": [...]}.

#include <iostream>

#include "device/open_devices.hpp"
#include "models/encoders/t5.hpp"
#include "support/json.hpp"
#include "text/clean_prompt.hpp"
#include "text/tokenizer_files.hpp"

int main() try {
  using namespace sparsp;
  const Json request = Json::parse(std::cin);
  const Tokenizer tokenizer = open_tokenizer(request.at("tokenizer").get<std::string>());
  Json answer;
  for (const std::string prompt : request.at("prompts")) {
    answer["cleaned"].push_back(clean_prompt(prompt));
    answer["ids"].push_back(tokenizer.encode(prompt, 512).ids);
    answer["cleaned_ids"].push_back(tokenizer.encode(clean_prompt(prompt), 512).ids);
  }
  if (const std::string folder = request.at("encoder"); !folder.empty()) {
    const OpenDevices devices = open_devices(request.at("device"), 1);
    devices.whole->make_current();
    std::vector<PromptTokens> prompts;
    for (const Json& ids : answer["ids"]) prompts.push_back({ids.get<std::vector<int>>()});
    for (const Conditioning& prompt :
         T5Encoder(open_component(folder))
             .encode(*devices.whole, DType::f32, prompts, [](int, int) {}))
      answer["states"].push_back(prompt.states);
  }
  std::cout << answer;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
