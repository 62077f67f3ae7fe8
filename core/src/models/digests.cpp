#include "models/digests.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <ranges>

#include "support/bytes.hpp"

namespace sparsp {

std::string digest_of(const std::vector<std::string_view>& pieces) {
  std::vector<std::uint64_t> hashes(pieces.size());
#pragma omp parallel for schedule(dynamic) if (pieces.size() > 64)
  for (std::size_t i = 0; i < pieces.size(); ++i)
    hashes[i] = XXH3_64bits(pieces[i].data(), pieces[i].size());
  return fmt::format("{:016x}", XXH3_64bits(hashes.data(), raw_bytes(hashes).size()));
}

std::string digest_of_image(const Image& image) {
  return digest_of({raw_bytes_of(image.width), raw_bytes(image.rgb)});
}

Digests digest_pictures(const Request& request) {
  Digests digests;
  if (request.image) digests["start image"] = digest_of_image(*request.image);
  if (request.last_image) digests["last image"] = digest_of_image(*request.last_image);
  if (!request.video) return digests;
  const std::vector<Image>& frames = request.video->frames;
  std::string& digest = digests["source video"] = frames.empty() ? request.video->digest : "";
  for (const Image& frame : frames | std::views::take(request.frames.value_or(1)))
    digest = digest_of({digest, digest_of_image(frame)});
  return digests;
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
      entry.digest = digest_of(entry.samples);
      digest = digest_of({digest, entry.digest});
    }
    require_unchanged({""});
    digests_ = found;
  });
  return digests_;
}

Digests FileWatch::digests_with_loras(const std::vector<Lora>& loras) const {
  Digests all = digests();
  all.erase("lora");
  for (const Lora& lora : loras) {
    std::string digest;
    for (const Entry& entry : entries_) {
      const std::filesystem::path& path = entry.name.path;
      if (digest.empty() && path.extension() != ".json" &&
          (path == lora.file || path.parent_path() / "" == lora.file / ""))
        digest = entry.digest;
    }
    all[lora.file] = digest;
  }
  return all;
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
