#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/json_fwd.hpp"

namespace sparsp {

/// A JSON settings file. A missing or null key takes its fallback, and a wrong value throws an
/// InvalidArgument that names the file and the key.
class Config {
 public:
  explicit Config(const std::filesystem::path& path);
  /// Settings that no file spells out. `text` is a JSON object.
  [[nodiscard]] static Config of(const std::string& text, const std::string& origin);

  [[nodiscard]] const std::string& origin() const { return origin_; }
  [[nodiscard]] bool has(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  /// The object under `key`, or an empty one.
  [[nodiscard]] Config section(const std::string& key) const;

  /// The objects in the list under `key`.
  [[nodiscard]] std::vector<Config> sections(const std::string& key) const;

  /// Refuses any other key, and names the nearest of these. Notes are let through: "name", "note",
  /// "comment", and keys that start with "_".
  void allow_only(std::initializer_list<std::string_view> known) const;

  /// For bool, int, double, std::string, vectors of bool, int, float and std::string, and a vector
  /// of vectors of double.
  template <typename Value>
  [[nodiscard]] Value get(const std::string& key, Value fallback) const;

  /// A count from 1 to `most`.
  [[nodiscard]] int size(const std::string& key, int fallback, int most = 1 << 20) const;

  /// Refuses a file in which `key` is anything but the JSON text `supported`.
  void expect(const std::string& key, const std::string& supported) const;

 private:
  Config(std::shared_ptr<const Json> values, std::string origin);

  std::shared_ptr<const Json> values_;
  std::string origin_;
};

}  // namespace sparsp
