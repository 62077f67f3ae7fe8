#pragma once

#include <map>
#include <mutex>

#include "sparsp/model.hpp"
#include "weights/weight_file.hpp"

namespace sparsp {

/// By name, what tells each of a run's inputs from another, wherever its file lies.
using Digests = std::map<std::string, std::string>;

[[nodiscard]] std::string digest_of(const std::vector<std::string_view>& pieces);

[[nodiscard]] std::string digest_of_image(const Image& image);
/// Of those that it has: "start image", "last image" and "source video".
[[nodiscard]] Digests digest_pictures(const Request& request);

/// A model's files as they were when it was opened.
class FileWatch {
 public:
  explicit FileWatch(const std::vector<ModelFile>& files);

  /// For each part. Of a large file of weights, every tensor is sampled rather than read whole.
  [[nodiscard]] const Digests& digests() const;
  /// As ModelInfo::digests.
  [[nodiscard]] Digests digests_with_loras(const std::vector<Lora>& loras) const;
  /// Throws if something has written to a file of a part whose name starts with one of these.
  void require_unchanged(std::initializer_list<std::string_view> parts) const;

 private:
  struct Entry {
    ModelFile name;
    MappedFile mapping;
    std::vector<std::string_view> samples;
    mutable std::string digest;
  };

  std::vector<Entry> entries_;
  mutable std::once_flag once_;
  mutable Digests digests_;
};

}  // namespace sparsp
