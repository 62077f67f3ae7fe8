#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace sparsp {

/// Room on the host for weights that are converted once and then streamed. The loaders of all cards
/// share it, each from its own thread.
class HostWeights {
 public:
  struct Claim {
    std::shared_ptr<std::byte> data;
    bool is_first = false;  ///< The caller must then fill it.
  };

  /// With `is_on_disk`, the room is in the user's cache folder, and takes memory only while some is
  /// free.
  explicit HostWeights(bool is_on_disk = false) : is_on_disk_(is_on_disk) {}

  [[nodiscard]] static std::filesystem::path folder();
  [[nodiscard]] Claim claim(const std::string& name, std::size_t bytes);

 private:
  bool is_on_disk_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<std::byte>> rooms_;
};

}  // namespace sparsp
