#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sparsp::hub {

/// What the environment says.
struct Settings {
  Settings();

  std::string endpoint;
  std::filesystem::path cache;
  std::string token;
  bool withholds_token;
  bool is_offline;
  long timeout_seconds;
};

struct Id {
  /// Nothing unless the text has the form of an id.
  [[nodiscard]] static std::optional<Id> parse(const std::string& text);

  /// The repository's folder within the cache.
  [[nodiscard]] std::string folder() const;

  std::string repository;
  std::string file;
  std::string revision = "main";
};

/// Whether a relative path stays inside whatever folder it is put in.
[[nodiscard]] bool is_plain_path(std::string_view path);
[[nodiscard]] bool is_hash(std::string_view text, std::size_t digits);

}  // namespace sparsp::hub
