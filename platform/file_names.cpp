#include "platform/file_names.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <system_error>

namespace sparsp {
namespace {

namespace fs = std::filesystem;

/// The links in /proc stand for open files, whatever has become of their names.
bool is_descriptor_link(const fs::path& path) {
  std::error_code error;
  struct statfs system{};
  return fs::is_symlink(path, error) &&
         ::statfs(fs::absolute(path).parent_path().c_str(), &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC;
}

/// For file systems without RENAME_NOREPLACE, such as NFS.
bool reserve_and_rename(const fs::path& from, const fs::path& to) {
  const int reserved = ::open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (reserved < 0) return false;
  ::close(reserved);
  if (::rename(from.c_str(), to.c_str()) == 0) return true;
  const int cause = errno;
  ::unlink(to.c_str());
  errno = cause;
  return false;
}

}  // namespace

fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0;
       links < kMostLinks && fs::is_symlink(path, error) && !is_descriptor_link(path); ++links)
    path = path.parent_path() / fs::read_symlink(path);
  return path;
}

bool is_stream(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  return fs::is_fifo(status) || fs::is_character_file(status) ||
         (fs::is_regular_file(status) && is_descriptor_link(follow_links(path)));
}

fs::path backup_path(const fs::path& path, int number) {
  const std::string ending = fmt::format(".{}{}", number, path.extension().string());
  std::string stem = path.stem();
  while (!stem.empty() && stem.size() + ending.size() > NAME_MAX) {
    // A whole UTF-8 character at a time.
    while (stem.size() > 1 && (static_cast<unsigned char>(stem.back()) & 0xC0U) == 0x80U)
      stem.pop_back();
    stem.pop_back();
  }
  return path.parent_path() / (stem + ending);
}

bool rename_no_replace(const fs::path& from, const fs::path& to) {
  if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  if ((errno == EINVAL || errno == ENOSYS) && reserve_and_rename(from, to)) return true;
  const int cause = errno;
  if (cause == EEXIST || cause == ENOENT) return false;
  throw std::system_error(cause, std::generic_category(),
                          fmt::format("cannot rename {} to {}", from.string(), to.string()));
}

void make_folders_for(const std::vector<fs::path>& files) {
  std::error_code error;
  for (const fs::path& file : files) fs::create_directories(file.parent_path(), error);
}

}  // namespace sparsp
