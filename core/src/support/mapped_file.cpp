#include "support/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "support/require.hpp"

namespace sparsp {

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would hang before it could be refused.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    reject("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  }
  struct stat status{};
  const bool is_file = ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size_ = is_file ? static_cast<std::size_t>(status.st_size) : 0;
  void* address =
      size_ > 0 ? ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0) : nullptr;
  const int error = errno;
  ::close(descriptor);
  require(is_file, "cannot read {}: it is not a regular file", path.string());
  if (address == MAP_FAILED) {
    throw std::system_error(error, std::generic_category(), "cannot map " + path.string());
  }
  if (address != nullptr) {
    data_.reset(static_cast<char*>(address), [size = size_](char* data) { ::munmap(data, size); });
  }
}

}  // namespace sparsp
