#include "models/expert_names.hpp"

#include <string>

namespace sparsp {
namespace {

bool is_small_letter(char c) { return c >= 'a' && c <= 'z'; }

/// "slow" and "highway" do not count, but "T2VHighNoise" and "lownoise" do.
std::optional<ExpertName> read_word(const std::string& name, std::string_view word,
                                    std::string_view other) {
  for (auto at = name.find(word); at != std::string::npos; at = name.find(word, at + 1)) {
    std::string rest = name.substr(at + word.size());
    const bool ends_word = rest.empty() || !is_small_letter(rest[0]);
    const bool starts_word = at == 0 || !is_small_letter(name[at - 1]) || !is_small_letter(word[0]);
    const std::string partner = name.substr(0, at).append(other).append(rest);
    rest.erase(0, rest.find_first_not_of(" _-"));
    const bool says_noise =
        rest.starts_with("noise") || rest.starts_with("Noise") || rest.starts_with("NOISE");
    if (starts_word && (ends_word || says_noise))
      return ExpertName{word.size() > other.size(), says_noise, partner};
  }
  return std::nullopt;
}

std::optional<ExpertName> read_name(const std::string& name) {
  std::optional<ExpertName> best;
  for (const auto& [high, low] : {std::pair("high", "low"), {"High", "Low"}, {"HIGH", "LOW"}}) {
    for (const auto& found : {read_word(name, high, low), read_word(name, low, high)}) {
      if (found && (!best || (found->says_noise && !best->says_noise))) best = found;
    }
  }
  return best;
}

}  // namespace

std::optional<ExpertName> read_expert_name(const std::filesystem::path& file) {
  std::optional<ExpertName> name = read_name(file.filename());
  if (!name) return name;
  // Some collections have a folder for each expert too.
  const std::filesystem::path folder = file.parent_path();
  const std::optional<ExpertName> outer = read_name(folder.filename());
  name->partner =
      (outer && outer->says_noise ? folder.parent_path() / outer->partner : folder) / name->partner;
  return name;
}

}  // namespace sparsp
