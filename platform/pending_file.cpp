#include "platform/pending_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <random>
#include <system_error>

#include "platform/descriptors.hpp"
#include "platform/file_names.hpp"
#include "support/require.hpp"

namespace sparsp {

namespace fs = std::filesystem;

namespace {

bool have_same_bytes(const fs::path& first, const fs::path& second) {
  std::error_code error;
  if (fs::file_size(first, error) != fs::file_size(second, error)) return false;
  using Bytes = std::istreambuf_iterator<char>;
  std::ifstream one(first, std::ios::binary);
  std::ifstream other(second, std::ios::binary);
  return one && other && std::equal(Bytes(one), Bytes(), Bytes(other), Bytes());
}

/// Empty if another process has moved the file first.
fs::path move_aside(const fs::path& file) {
  for (int number = 1; fs::exists(fs::symlink_status(file)); ++number) {
    if (fs::path backup = backup_path(file, number); rename_no_replace(file, backup)) return backup;
  }
  return {};
}

}  // namespace

PendingFile::PendingFile(const fs::path& target) : target_(target), is_stream_(is_stream(target)) {
  require(!target.empty(), "the output file has no name");
  std::error_code error;
  const fs::file_status status = fs::status(target, error);
  require(status.type() != fs::file_type::none, "cannot write {}: {}", target.string(),
          error.message());
  if (fs::exists(status)) {
    require(!fs::is_directory(status), "cannot write {}: it is a folder", target.string());
    require(is_stream_ || fs::is_regular_file(status), "cannot write {}: it is not a regular file",
            target.string());
    require(::access(target.c_str(), W_OK) == 0, "cannot write {}: it is read-only",
            target.string());
  }
  if (is_stream_) {
    descriptor_ = ::memfd_create("sparsp", MFD_CLOEXEC);  // muxers seek, which a pipe cannot
  } else {
    target_ = follow_links(target);
    open_beside_target();
  }
  if (descriptor_ < 0) {
    const int cause = errno;
    reject("cannot write {}: {}", target.string(),
           cause == ENOENT ? "its folder does not exist or takes no new files"
                           : std::generic_category().message(cause));
  }
  copy_mode();
}

PendingFile::~PendingFile() {
  ::close(descriptor_);
  if (has_name_) ::unlink(temporary_.c_str());
}

void PendingFile::open_beside_target() {
  temporary_ = fs::absolute(target_).parent_path() /
               fmt::format(".sparsp-{:08x}.part", std::random_device()());
  if (std::error_code error; fs::exists("/proc/self/fd", error))
    descriptor_ = ::open(temporary_.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  has_name_ = descriptor_ < 0;
  if (has_name_)
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

// Some file systems have neither groups nor modes, so a failure is no error.
void PendingFile::copy_mode() const {
  struct stat old{};
  if (is_stream_ || ::stat(target_.c_str(), &old) != 0) return;
  std::ignore = ::fchown(descriptor_, static_cast<uid_t>(-1), old.st_gid);
  ::fchmod(descriptor_, old.st_mode & ACCESSPERMS);
}

fs::path PendingFile::temporary_path() const {
  return has_name_ ? temporary_ : fs::path(fmt::format("/proc/self/fd/{}", descriptor_));
}

void PendingFile::fail() const {
  throw std::system_error(errno, std::generic_category(), "cannot write " + target_.string());
}

void PendingFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void PendingFile::flush() const {
  copy_mode();
  if (::fsync(descriptor_) != 0) fail();
}

void PendingFile::send_to_stream() const {
  std::ifstream bytes(temporary_path(), std::ios::binary);
  std::ofstream stream(target_, std::ios::binary | std::ios::app);
  if (std::copy(std::istreambuf_iterator(bytes), {}, std::ostreambuf_iterator(stream)).failed() ||
      !bytes || !stream.flush())
    fail();
}

bool PendingFile::link_target() {
  if (has_name_) {
    has_name_ = !rename_no_replace(temporary_, target_);
    if (has_name_ && ::access(temporary_.c_str(), F_OK) != 0) fail();
    return !has_name_;
  }
  if (::linkat(AT_FDCWD, temporary_path().c_str(), AT_FDCWD, target_.c_str(), AT_SYMLINK_FOLLOW) ==
      0)
    return true;
  if (errno != EEXIST) fail();
  return false;
}

void PendingFile::replace_target() {
  if (!has_name_ && ::linkat(AT_FDCWD, temporary_path().c_str(), AT_FDCWD, temporary_.c_str(),
                             AT_SYMLINK_FOLLOW) != 0)
    fail();
  has_name_ = true;
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  has_name_ = false;
}

// A new name is safe only once its folder is on the disk.
void PendingFile::sync_folder() const { sync_to_disk(temporary_.parent_path()); }

void PendingFile::commit() {
  if (is_stream_) {
    send_to_stream();
    return;
  }
  flush();
  if (has_name_ || !link_target()) replace_target();
  sync_folder();
}

fs::path PendingFile::commit_keeping_old() {
  if (is_stream_) {
    send_to_stream();
    return {};
  }
  flush();
  fs::path backup;
  while (!link_target()) {
    // An empty file, as mktemp makes, holds nothing to keep.
    if (std::error_code error; fs::file_size(target_, error) == 0) {
      replace_target();
      break;
    }
    // Renaming over it could hit a file that another process has just put there.
    if (have_same_bytes(target_, temporary_path())) {
      ::utimensat(AT_FDCWD, target_.c_str(), nullptr, 0);
      break;
    }
    const fs::path moved = move_aside(target_);
    if (backup.empty()) backup = moved;
  }
  sync_folder();
  return backup;
}

}  // namespace sparsp
