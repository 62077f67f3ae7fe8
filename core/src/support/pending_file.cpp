#include "support/pending_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <random>
#include <system_error>
#include <utility>

#include "support/require.hpp"

namespace sparsp {

namespace fs = std::filesystem;

PendingFile::PendingFile(const fs::path& target) : target_(target) {
  require(!target.empty(), "the output file has no name");
  std::error_code error;
  const fs::file_status status = fs::status(target, error);
  require(status.type() != fs::file_type::none, "cannot write {}: {}", target.string(),
          error.message());
  if (fs::exists(status)) {
    require(!fs::is_directory(status), "cannot write {}: it is a folder", target.string());
    require(fs::is_regular_file(status), "cannot write {}: it is not a regular file",
            target.string());
    require(::access(target.c_str(), W_OK) == 0, "cannot write {}: it is read-only",
            target.string());
    target_ = fs::canonical(target);  // write through a link, not over it
  }
  temporary_ = fs::absolute(target_).parent_path() /
               fmt::format(".sparsp-{:08x}.part", std::random_device()());
  if (fs::exists("/proc/self/fd", error))
    descriptor_ = ::open(temporary_.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  has_name_ = descriptor_ < 0;
  if (has_name_)
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    const int cause = errno;
    reject("cannot write {}: {}", target.string(),
           cause == ENOENT ? "its folder does not exist or takes no new files"
                           : std::generic_category().message(cause));
  }
}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (has_name_) ::unlink(temporary_.c_str());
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

void PendingFile::close() {
  if (descriptor_ < 0) return;
  if (::fsync(descriptor_) != 0) fail();
  if (!has_name_ && ::linkat(AT_FDCWD, temporary_path().c_str(), AT_FDCWD, temporary_.c_str(),
                             AT_SYMLINK_FOLLOW) != 0)
    fail();
  has_name_ = true;
  if (::close(std::exchange(descriptor_, -1)) != 0) fail();
}

void PendingFile::commit() {
  close();
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  has_name_ = false;
  // The new name is safe only once its folder is on the disk. Not every file system can say so.
  const int folder = ::open(temporary_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  ::fsync(folder);
  ::close(folder);
}

}  // namespace sparsp
