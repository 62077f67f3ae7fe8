#include "platform/scratch_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

namespace sparsp {

std::shared_ptr<std::byte> map_scratch_file(const std::filesystem::path& folder,
                                            std::size_t bytes) {
  std::error_code ignored;  // making the file says why
  create_directories(folder, ignored);
  std::string name = folder / "scratch-XXXXXX";
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  int error = errno;
  void* address = MAP_FAILED;
  if (descriptor >= 0) {
    ::unlink(name.c_str());
    // With its blocks reserved, a full disk cannot end the process at a later write.
    error = ::posix_fallocate(descriptor, 0, static_cast<off_t>(bytes));
    if (error == 0) {
      address = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
      error = errno;
    }
    ::close(descriptor);
  }
  if (address == MAP_FAILED)
    throw std::system_error(error, std::generic_category(),
                            "cannot make room in " + folder.string());
  return {static_cast<std::byte*>(address), [bytes](std::byte* data) { ::munmap(data, bytes); }};
}

}  // namespace sparsp
