#include "png_sequence.hpp"

#include <algorithm>
#include <deque>

#include "image_comments.hpp"
#include "platform/descriptors.hpp"
#include "platform/file_names.hpp"
#include "platform/mapped_file.hpp"
#include "sink.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

std::string preamble_of(const fs::path& path) {
  return is_readable_file(path) ? std::string(png_preamble(MappedFile(path).contents())) : "";
}

}  // namespace

PngSequence::PngSequence(fs::path path)
    : path_(std::move(path)), prefix_(path_.stem().string() + "_"), suffix_(path_.extension()) {
  const std::string stem = path_.stem();
  for (int digits = 1; digits <= 9; ++digits) {
    const std::string mark = digits == 1 ? "%d" : fmt::format("%0{}d", digits);
    if (const std::size_t at = stem.find(mark); at != std::string::npos) {
      prefix_ = stem.substr(0, at);
      suffix_.insert(0, stem.substr(at + mark.size()));
      digits_ = digits;
      return;
    }
  }
}

fs::path PngSequence::folder() const { return fs::absolute(path_).parent_path(); }

fs::path PngSequence::path_of(int frame) const {
  return path_.parent_path() / fmt::format("{}{:0{}}{}", prefix_, frame, digits_, suffix_);
}

std::set<int> PngSequence::existing() const {
  std::set<int> numbers;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(), error)) {
    std::string name = entry.path().filename();
    if (!remove_prefix(name, prefix_) || !remove_suffix(name, suffix_)) continue;
    const int number = parse_number<int>(name).value_or(-1);
    if (number >= 0 && path_of(number).filename() == entry.path().filename())
      numbers.insert(number);
  }
  return numbers;
}

std::vector<EarlierFrame> PngSequence::earlier_clip(int frames) const {
  std::vector<EarlierFrame> clip;
  std::set<std::string> replaced;
  for (const int number : existing()) {
    const std::string preamble = preamble_of(path_of(number));
    if (number < frames && !preamble.empty()) replaced.insert(preamble);
    const bool has_comment = starts_with_png_comment(preamble);
    const bool is_alike = replaced.contains(preamble);
    if (number < frames || has_comment || is_alike)
      clip.push_back({number, has_comment && is_alike});
  }
  return clip;
}

fs::path PngSequence::move_aside(const std::vector<int>& frames) const {
  if (frames.empty()) return {};
  int number = 1;
  while (!PngSequence(backup_path(path_, number)).existing().empty()) ++number;
  const PngSequence backup(backup_path(path_, number));
  for (const int frame : frames) {
    if (!rename_no_replace(path_of(frame), backup.path_of(frame)))
      throw std::runtime_error(fmt::format("cannot move {} to {}", path_of(frame).string(),
                                           backup.path_of(frame).string()));
  }
  return backup.path_of(frames[0]);
}

fs::path PngSequence::clear_for(std::span<const std::string> frames, bool overwrite) const {
  const auto count = static_cast<int>(frames.size());
  const std::vector<EarlierFrame> earlier = earlier_clip(count);
  const auto is_unchanged = [&](const EarlierFrame& frame) {
    const fs::path path = path_of(frame.number);
    return frame.number < count && is_readable_file(path) &&
           MappedFile(path).contents() == frames[frame.number];
  };
  if (std::ranges::all_of(earlier, is_unchanged)) return {};
  std::vector<int> kept;
  for (const auto& [number, is_ours] : earlier) {
    const fs::path path = path_of(number);
    // Links and pipes stay, to be written through.
    if (number < count && (overwrite || !fs::is_regular_file(fs::symlink_status(path)))) continue;
    if (overwrite && is_ours) {
      fs::remove(path);
    } else {
      kept.push_back(number);
    }
  }
  return move_aside(kept);
}

fs::path PngSequence::write(std::span<const std::string> frames, bool overwrite) const {
  // Two writers must not mix their frames. The wait has a bound, since anyone may lock a folder.
  const FileLock lock(folder(), [waited = Stopwatch()] { return waited.seconds() < 30; });
  const fs::file_status first = fs::status(path_of(0));
  // Frames are written ahead, so that a full disk shows before the earlier clip is touched. Each
  // holds a descriptor until it has its name.
  const std::size_t most_pending = std::max<std::size_t>(most_open_files() / 4, 1);
  std::deque<PendingFile> pending;
  fs::path backup;
  for (std::size_t next = 0; next < frames.size(); pending.clear()) {
    const bool is_first_batch = next == 0;
    for (; next < frames.size() && pending.size() < most_pending; ++next) {
      PendingFile& file = pending.emplace_back(path_of(static_cast<int>(next)));
      if (std::error_code error; fs::is_regular_file(first))
        fs::permissions(file.temporary_path(), first.permissions(), error);
      file.write(frames[next]);
    }
    if (is_first_batch) backup = clear_for(frames, overwrite);
    for (PendingFile& file : pending) {
      const fs::path moved = commit(file, overwrite);
      if (backup.empty()) backup = moved;
    }
  }
  return backup;
}

}  // namespace sparsp
