#include "platform/descriptors.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace sparsp {

// NFS gives an exclusive lock only to a writer, which a folder cannot have.
FileLock::FileLock(const std::filesystem::path& path, const std::function<bool()>& keeps_waiting)
    : FileLock(::open(path.c_str(), (is_directory(path) ? O_RDONLY : O_WRONLY) | O_CLOEXEC)) {
  while (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && keeps_waiting())
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

FileLock::~FileLock() { close_descriptor(descriptor_); }

void sync_to_disk(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  ::fsync(descriptor);
  close_descriptor(descriptor);
}

bool is_readable_file(const std::filesystem::path& path) {
  std::error_code error;
  return is_regular_file(path, error) && ::access(path.c_str(), R_OK) == 0;
}

std::size_t most_open_files() { return static_cast<std::size_t>(::sysconf(_SC_OPEN_MAX)); }

int duplicate_descriptor(int descriptor) { return ::dup(descriptor); }

void close_descriptor(int descriptor) {
  if (descriptor >= 0) ::close(descriptor);
}

}  // namespace sparsp
