#pragma once

#include "sparsp/jobs.hpp"

namespace sparsp {

/// With those of a clip that is extended.
[[nodiscard]] int frames_in_file(const RunSettings& settings, const Request& completed);

/// Whether a job's file is already the one that it would make. A video's comment tells. For any
/// other file the user's state folder does, by the file's size and time.
class FinishedClip {
 public:
  FinishedClip(const Job& job, const Request& completed, const std::string& request_json);

  [[nodiscard]] bool is_there() const;
  /// Comes just before the file appears, so that a kill between the two loses nothing.
  void expect() const { note(false); }
  void confirm() const { note(true); }
  /// Beside the file, under a name that no other request's has.
  [[nodiscard]] std::filesystem::path checkpoint() const;

 private:
  [[nodiscard]] std::string stamp() const;
  void note(bool is_made) const;

  std::filesystem::path file_, latents_;
  std::string comment_;
  int frames_;
  bool holds_comment_;
  std::string key_;
};

}  // namespace sparsp
