#include "models/wan/experts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "models/finding/expert_names.hpp"
#include "models/finding/name_words.hpp"
#include "models/finding/part_search.hpp"
#include "models/wan/single_files.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp::wan {
namespace {

namespace fs = std::filesystem;

ModelFolders::Kinds transformer_kinds() { return {"diffusion_models", "unet", "checkpoints"}; }

Component open_transformer(const fs::path& path) {
  const WeightSet file(whole_of(path));
  const std::optional<Component> found = find_transformer(file);
  if (!found || !unsupported_variant(*found).empty())
    reject("{} is no model to run: it holds {}", path.string(), describe_contents(file));
  return *found;
}

bool is_of_same_model(const Component& first, const Component& second) {
  const std::array sizes{"num_attention_heads", "num_layers",  "ffn_dim",     "text_dim",
                         "image_dim",           "in_channels", "out_channels"};
  return unsupported_variant(second).empty() && std::ranges::all_of(sizes, [&](const char* size) {
           return first.config.get(size, 0) == second.config.get(size, 0);
         });
}

/// The weights in `folder`, and in those of its folders that are named for an expert.
Paths weights_with_experts_in(const fs::path& folder) {
  Paths files = list_weights(folder, 0);
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (!entry.is_directory(error) || !read_expert_name(entry)) continue;
    for (const fs::path& file : list_weights(entry, 0)) files.push_back(file);
  }
  return files;
}

/// Names that differ in a release's number or date still have most of their words in common.
bool shares_most_words(const ExpertName& first, const ExpertName& second) {
  std::vector<std::string> shared;
  std::ranges::set_intersection(first.rest, second.rest, std::back_inserter(shared));
  return 2 * shared.size() > std::max(first.rest.size(), second.rest.size());
}

/// The files that may be the other expert, in groups, the likeliest first.
std::vector<Paths> partners_of(const fs::path& file, const ExpertName& name) {
  const fs::path folder = fs::absolute(file).lexically_normal().parent_path();
  std::vector<Paths> groups{weights_with_experts_in(folder)};
  if (read_expert_name(folder)) groups.push_back(weights_with_experts_in(folder.parent_path()));
  for (const Paths& files : ModelFolders(file).weights(transformer_kinds()))
    groups.push_back(files);
  std::map<fs::path, ExpertName> names;
  for (const Paths& files : groups) {
    for (const fs::path& other : files) {
      if (const auto found = read_expert_name(other)) names[other] = *found;
    }
  }
  Paths unpaired;
  for (const auto& [other, its] : names) {
    const auto pairs = [&its = its](const auto& entry) { return its.pairs_with(entry.second); };
    if (its.is_high != name.is_high && shares_most_words(name, its) &&
        std::min(its.evidence, name.evidence) > ExpertName::Evidence::letter &&
        std::ranges::none_of(names, pairs))
      unpaired.push_back(other);
  }
  for (Paths& files : groups) {
    std::erase_if(files, [&](const fs::path& other) {
      return !names.contains(other) || !name.pairs_with(names[other]);
    });
  }
  if (std::ranges::all_of(groups, &Paths::empty)) return {unpaired};
  // Of the partner's formats, that of this file comes first.
  const auto spelling = [](const fs::path& path) {
    const std::string text = path.filename();
    return is_valid_utf8(text) ? replace_matches(lowercase(text), R"(high|low|[\W_])", "") : text;
  };
  Paths alike = groups[0];
  std::erase_if(alike, [&](const fs::path& other) { return spelling(other) != spelling(file); });
  groups.insert(groups.begin(), alike);
  return groups;
}

/// Only the A14B models have experts, and of those only the image-to-video ones show it.
bool is_known_expert(const Component& transformer, const fs::path& file) {
  const Config& config = transformer.config;
  const std::string words = fmt::format("{}", fmt::join(words_of_name(file.filename()), " "));
  const bool is_merge = has_match(words, R"((?i)\b(aio|all ?in ?one|merged?|high low)\b)") ||
                        find_vae(WeightSet(file)).has_value();
  return !is_merge && config.get("in_channels", 0) > config.get("out_channels", 0);
}

Experts in_order(Component named, Component other) {
  const auto says = [](const Component& expert, bool is_high) {
    const std::optional<ExpertName> name = read_expert_name(expert.weights.origin());
    return name && name->is_high == is_high && name->evidence >= ExpertName::Evidence::tag;
  };
  const auto first = read_expert_name(named.weights.origin());
  const auto second = read_expert_name(other.weights.origin());
  if (says(named, false) || says(other, true) ||
      (first && second && first->pairs_with(*second) && second->is_high))
    std::swap(named, other);
  require(is_of_same_model(named, other), "{} and {} are not the experts of one model",
          named.weights.origin(), other.weights.origin());
  require_pair(named.weights, other.weights);
  return {named, other, {}};
}

}  // namespace

void require_pair(const WeightSet& high, const WeightSet& low) {
  const auto starts_alike = [&](const auto& entry) {
    constexpr std::size_t kCompared = 4096;
    return low.has(entry.first) && low.tensors().at(entry.first).bytes.substr(0, kCompared) ==
                                       entry.second.bytes.substr(0, kCompared);
  };
  for (const WeightSet* expert : {&high, &low}) {
    const std::optional<ExpertName> name = read_expert_name(expert->origin());
    if (name && name->evidence >= ExpertName::Evidence::tag && name->is_high != (expert == &high))
      reject("by its name, {} is the {}-noise expert, but the {}-noise one is needed",
             expert->origin(), name->expert(), name->is_high ? "low" : "high");
  }
  require(!std::ranges::all_of(high.tensors(), starts_alike),
          "{} and {} hold the same expert; give the other one, or run this one alone with "
          "--model-2 {}",
          high.origin(), low.origin(), kNoSecondExpert);
}

Experts open_experts(const fs::path& file, const fs::path& given_second) {
  const Component named = open_transformer(file);
  if (given_second == kNoSecondExpert) return {named, {}, {}};
  if (!given_second.empty()) return in_order(named, open_transformer(given_second));
  if (named.config.has("image_dim") || named.config.get("out_channels", 0) != 16)
    return {named, {}, {}};
  const fs::path path = named.weights.origin();
  const std::optional<ExpertName> name = read_expert_name(path);
  PartSearch search(
      {.name = name ? fmt::format("the {}-noise expert", name->is_high ? "low" : "high")
                    : "the other expert",
       .option = "--model-2",
       .recognize = find_transformer,
       .fits = std::bind_front(is_of_same_model, named)});
  if (name) {
    if (const auto partner = search.choose(partners_of(path, *name))) {
      return name->is_high ? in_order(named, *partner) : in_order(*partner, named);
    }
  }
  const bool is_expert =
      (name && name->evidence > ExpertName::Evidence::letter) || is_known_expert(named, path);
  if (!is_expert) return {named, {}, {}};
  return {named,
          {},
          search.describe_lack(fmt::format(
              "put it beside this one under a name that differs in \"high\" and \"low\", or use "
              "--model-2 {} if this file is meant for every step",
              kNoSecondExpert))};
}

Paths transformers_in(const fs::path& folder, std::vector<std::string>& obstacles) {
  Paths files = weights_with_experts_in(folder);
  // The first two groups are this folder's and its `models`.
  const std::vector<Paths> groups = ModelFolders(folder).weights(transformer_kinds());
  for (std::size_t i = 0; i < std::min<std::size_t>(groups.size(), 2); ++i)
    files.insert(files.end(), groups[i].begin(), groups[i].end());
  std::erase_if(files, [&](const fs::path& file) {
    try {
      const std::optional<Component> found = find_transformer(WeightSet(file));
      return !found || !unsupported_variant(*found).empty();
    } catch (const InvalidArgument& error) {
      obstacles.emplace_back(error.what());
      return true;
    }
  });
  std::ranges::sort(files);
  return files;
}

}  // namespace sparsp::wan
