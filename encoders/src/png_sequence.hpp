#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace sparsp {

struct EarlierFrame {
  int number = 0;
  /// It has the comment of a frame that the new clip replaces, so we wrote it as part of that clip.
  bool is_ours = false;
};

/// The numbered files that a path such as "cat.png" or "%04d.png" stands for.
class PngSequence {
 public:
  explicit PngSequence(std::filesystem::path path);

  [[nodiscard]] std::filesystem::path path_of(int frame) const;
  /// The numbers whose names are taken now.
  [[nodiscard]] std::set<int> existing() const;
  /// In order: the files in the way of a clip of that many frames, and the later ones that would
  /// pass for its frames. Other pictures that only have such a name are left out.
  [[nodiscard]] std::vector<EarlierFrame> earlier_clip(int frames) const;

  /// Makes the files appear, and returns the first frame that was moved aside, if any.
  [[nodiscard]] std::filesystem::path write(std::span<const std::string> frames,
                                            bool overwrite) const;

 private:
  [[nodiscard]] std::filesystem::path folder() const;
  [[nodiscard]] std::filesystem::path clear_for(std::span<const std::string> frames,
                                                bool overwrite) const;
  [[nodiscard]] std::filesystem::path move_aside(const std::vector<int>& frames) const;

  std::filesystem::path path_;
  std::string prefix_;
  std::string suffix_;
  int digits_ = 4;
};

}  // namespace sparsp
