#include "models/finding/expert_names.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "models/finding/name_words.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

using Evidence = ExpertName::Evidence;
using NameWords = std::vector<std::string>;

/// What publishers and trainers put beside the word for an expert.
bool is_technical(const std::string& word) {
  return has_match(word,
                   R"((?i)^(\d+|[a-z]|loras?|rank|dim|epochs?|ep|steps?|wan|models?|experts?|)"
                   R"(lightx|lightning|distill?(ed)?|final|comfy(ui)?|converted|adapter)$)");
}

std::optional<Evidence> evidence_at(const NameWords& words, std::size_t index) {
  const std::string& word = words[index];
  const std::string next = index + 1 < words.size() ? lowercase(words[index + 1]) : "0";
  if (has_match(word, "(?i)^(h|l|hi|lo|hn|ln)$"))
    return next == "noise" ? Evidence::noise : Evidence::letter;
  if (!has_match(word, "(?i)^(high|low)$") ||
      has_match(next, "^(res|resolution|quality|speed|vram|ram|mem|memory)$"))
    return std::nullopt;
  if (next == "noise") return Evidence::noise;
  const auto has_small_letters = [](const std::string& text) { return has_match(text, "[a-z]"); };
  const bool stands_out = !has_small_letters(word) && std::ranges::any_of(words, has_small_letters);
  return stands_out || is_technical(next) ? Evidence::tag : Evidence::word;
}

void add_to_rest(ExpertName& name, const NameWords& words) {
  for (const std::string& word : words) name.rest.push_back(lowercase(word));
  std::erase(name.rest, "noise");
  std::ranges::sort(name.rest);
}

std::optional<ExpertName> read_words(NameWords words) {
  std::optional<ExpertName> best;
  std::size_t place = 0;
  bool names_both = false;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::optional<Evidence> evidence = evidence_at(words, index);
    if (!evidence || (best && *evidence < best->evidence)) continue;
    const bool is_high = lowercase(words[index]).starts_with('h');
    const bool follows_other = best && best->is_high != is_high && place + 1 == index;
    names_both = *evidence > Evidence::letter && best && best->evidence > Evidence::letter &&
                 (follows_other || (best->evidence == *evidence && best->is_high != is_high));
    best = {is_high, *evidence, {}};
    place = index;
  }
  if (!best || names_both) return std::nullopt;
  words.erase(words.begin() + static_cast<std::ptrdiff_t>(place));
  add_to_rest(*best, words);
  return best;
}

}  // namespace

std::optional<ExpertName> read_expert_name(const std::filesystem::path& file) {
  std::filesystem::path path = std::filesystem::absolute(file).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  NameWords inner = words_of_name(path.filename());
  std::optional<ExpertName> own = read_words(inner);
  if (own && own->evidence >= Evidence::tag) return own;
  // Trainers put a folder for the epoch between that of the expert and the file.
  for (int level = 0; level < 2; ++level) {
    path = path.parent_path();
    const NameWords words = words_of_name(path.filename());
    std::optional<ExpertName> outer = read_words(words);
    if (outer && outer->evidence >= Evidence::tag &&
        (std::ranges::all_of(outer->rest, is_technical) ||
         (level == 0 && outer->evidence == Evidence::noise))) {
      add_to_rest(*outer, inner);
      return outer;
    }
    inner.insert(inner.end(), words.begin(), words.end());
  }
  return own;
}

std::vector<Lora> assign_to_experts(const std::vector<Lora>& loras,
                                    std::vector<std::string>& warnings) {
  std::vector<std::optional<ExpertName>> names;
  names.reserve(loras.size());
  for (const Lora& lora : loras) names.push_back(read_expert_name(lora.file));
  std::vector<Lora> assigned = loras;
  for (std::size_t index = 0; index < loras.size(); ++index) {
    Lora& lora = assigned[index];
    const std::optional<ExpertName>& name = names[index];
    if (lora.strength_2) continue;
    lora.strength_2 = lora.strength;
    if (!name) continue;
    const bool has_partner = std::ranges::any_of(names, [&](const auto& other) {
      return other && (name->pairs_with(*other) ||
                       (name->is_high != other->is_high &&
                        std::min(name->evidence, other->evidence) >= Evidence::tag));
    });
    if (!has_partner && name->evidence < Evidence::tag) continue;
    name->is_high ? lora.strength_2 = 0 : lora.strength = 0;
    if (!has_partner) {
      warnings.push_back(fmt::format(
          "by its name, {} applies to the {}-noise expert alone; give two strengths to choose",
          lora.file.filename().string(), name->expert()));
    }
  }
  return assigned;
}

}  // namespace sparsp
