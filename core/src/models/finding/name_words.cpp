#include "models/finding/name_words.hpp"

#include <fmt/format.h>

#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp {

std::vector<std::string> words_of_name(const std::string& name) {
  std::string text = name;
  if (!is_valid_utf8(text)) std::erase_if(text, [](unsigned char c) { return c >= 0x80; });
  text = replace_matches(text, R"((?i)\.(safetensors|sft|gguf|pth?|ckpt|bin)$)", "");
  text = replace_matches(replace_matches(text, "高噪[声音]?", "_high_noise_"), "低噪[声音]?",
                         "_low_noise_");
  // The first two split "highnoise", and "14BHIGH" or "i2vlow".
  const std::vector<std::string> words =
      split_at_matches(text,
                       R"((?i:high|low)(?=(?i:noise))|(?<=\d)[BbVv](?=(?i:high|low))|)"
                       R"([A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\x00-\x7f]+)",
                       false);
  std::vector<std::string> kept =
      split(replace_matches(fmt::format(" {} ", fmt::join(words, " ")),
                            R"((?i) ((fp|bf|f|int) (8|16|32)|e [45] m [23]( fn)?|)"
                            R"(q \d( k( [sml])?| [01])?|scaled|conv ?rot|kj|gguf)(?= ))",
                            ""),
            ' ');
  std::erase(kept, "");
  return kept;
}

}  // namespace sparsp
