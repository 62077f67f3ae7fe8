#include "models/finding/part_search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "models/finding/name_words.hpp"
#include "support/require.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

bool name_matches(const std::filesystem::path& file, const std::string& pattern) {
  return has_match(lowercase(fmt::format("{}", fmt::join(words_of_name(file.filename()), " "))),
                   pattern);
}

double bits_per_value(const StoredTensor& tensor) {
  return 8.0 * static_cast<double>(tensor.bytes.size()) /
         static_cast<double>(element_count(tensor.shape));
}

/// Between the tensors' first values, as a share of their size.
double sampled_distance(const StoredTensor& first, const StoredTensor& second) {
  constexpr std::int64_t kSampled = 4096;
  const std::int64_t count = std::min(element_count(first.shape), kSampled);
  std::vector<float> ours(count);
  std::vector<float> theirs(count);
  first.read(0, count, kernels::DType::f32, ours.data());
  second.read(0, count, kernels::DType::f32, theirs.data());
  double difference = 0;
  double size = 1e-30;
  for (std::int64_t i = 0; i < count; ++i) {
    difference += std::pow(ours[i] - theirs[i], 2);
    size += ours[i] * theirs[i];
  }
  return std::sqrt(difference / std::abs(size));
}

std::uintmax_t stored_bytes(const Component& part) {
  std::uintmax_t bytes = 0;
  for (const auto& entry : part.weights.tensors()) bytes += entry.second.bytes.size();
  return bytes;
}

}  // namespace

bool are_same_weights(const WeightSet& first, const WeightSet& second) {
  // Rounding to 16 bits has a firm bound. Narrower formats keep to theirs only on average.
  double excess = 0;
  for (const auto& [name, tensor] : first.tensors()) {
    if (!second.has(name)) continue;
    const StoredTensor& other = second.tensors().at(name);
    if (!tensor.is_readable() || !other.is_readable()) continue;
    if (element_count(tensor.shape) != element_count(other.shape)) return false;
    const double bits = std::min(bits_per_value(tensor), bits_per_value(other));
    const double distance = sampled_distance(tensor, other);
    if (bits >= 16 && distance > 0.005) return false;
    if (bits < 16) excess += distance - (bits >= 8 ? 0.1 : bits >= 4 ? 0.2 : 0.5);
  }
  return excess <= 0;
}

std::optional<Component> PartSearch::try_file(const std::filesystem::path& file) {
  bool is_recognized = false;
  try {
    std::optional<Component> found = part_.recognize(WeightSet(file));
    is_recognized = found.has_value();
    if (found && part_.fits(*found)) return found;
  } catch (const InvalidArgument& error) {
    if (is_recognized || name_matches(file, part_.likely_name) ||
        name_matches(file.parent_path(), part_.likely_name))
      obstacles_.emplace_back(error.what());
    published_file_is_damaged_ |= !is_recognized && file.extension() == ".safetensors" &&
                                  name_matches(file, part_.published_name);
  }
  return std::nullopt;
}

std::optional<Component> PartSearch::choose(const std::vector<Paths>& groups) {
  const auto is_published = [&](const Component& part) {
    return name_matches(part.weights.origin(), part_.published_name);
  };
  for (const Paths& files : groups) {
    std::vector<Component> working;
    for (const std::filesystem::path& file : files) {
      if (std::optional<Component> found = try_file(file)) working.push_back(std::move(*found));
    }
    // A stranger is no stand-in for the right file, only because its download was cut short.
    if (published_file_is_damaged_ || std::ranges::any_of(working, is_published))
      std::erase_if(working, std::not_fn(is_published));
    if (working.empty()) continue;
    std::ranges::stable_sort(working, std::greater(), stored_bytes);
    std::vector<std::string> names;
    bool are_alike = true;
    for (const Component& part : working) {
      are_alike =
          are_alike && (names.empty() || are_same_weights(working[0].weights, part.weights));
      names.push_back(part.weights.origin());
    }
    require(are_alike, "several files could be {}, and they differ; name one with {}: {}",
            part_.name, part_.option, fmt::join(names, ", "));
    return working[0];
  }
  return std::nullopt;
}

std::string PartSearch::describe_lack(const std::string& advice) const {
  constexpr std::size_t kMostNamed = 3;
  std::string text = fmt::format("{} ({}, or give it with {}", part_.name, advice, part_.option);
  for (std::size_t i = 0; i < std::min(obstacles_.size(), kMostNamed); ++i)
    text += "; " + obstacles_[i];
  return text + ")";
}

}  // namespace sparsp
