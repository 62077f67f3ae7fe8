#include "models/digests.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "support/bytes.hpp"

namespace sparsp {

std::string digest_of(const std::vector<std::string_view>& pieces) {
  std::vector<std::uint64_t> hashes(pieces.size());
#pragma omp parallel for schedule(dynamic) if (pieces.size() > 64)
  for (std::size_t i = 0; i < pieces.size(); ++i)
    hashes[i] = XXH3_64bits(pieces[i].data(), pieces[i].size());
  return fmt::format("{:016x}", XXH3_64bits(hashes.data(), raw_bytes(hashes).size()));
}

FileWatch::FileWatch(const std::vector<ModelFile>& files) {
  constexpr std::size_t kLargestReadWhole = 256U << 20U;
  constexpr std::size_t kSample = 16U << 10U;
  for (const ModelFile& file : files) {
    if (file.part == "search_paths" || file.part == "description") continue;
    Entry& entry = entries_.emplace_back(file, MappedFile(file.path));
    entry.samples = {entry.mapping.contents()};
    if (entry.samples[0].size() <= kLargestReadWhole) continue;
    const WeightFile weights(file.path);
    entry.mapping = weights.file;
    entry.samples.clear();
    for (const auto& tensor : weights.tensors) {
      const std::string_view bytes = tensor.second.bytes;
      const std::size_t spare = bytes.size() - std::min(bytes.size(), kSample);
      for (const std::size_t start : {std::size_t{0}, spare / 2, spare})
        entry.samples.push_back(bytes.substr(start, kSample));
    }
  }
}

const Digests& FileWatch::digests() const {
  std::call_once(once_, [this] {
    Digests found;
    for (const Entry& entry : entries_) {
      std::string& digest = found[entry.name.part];
      digest = digest_of({digest, digest_of(entry.samples)});
    }
    require_unchanged({""});
    digests_ = found;
  });
  return digests_;
}

void FileWatch::require_unchanged(std::initializer_list<std::string_view> parts) const {
  for (const Entry& entry : entries_) {
    const auto is_meant = [&](std::string_view part) { return entry.name.part.starts_with(part); };
    if (std::ranges::any_of(parts, is_meant) && entry.mapping.has_changed())
      throw std::runtime_error(fmt::format("{} changed or became unreadable while it was in use",
                                           entry.name.path.string()));
  }
}

}  // namespace sparsp
