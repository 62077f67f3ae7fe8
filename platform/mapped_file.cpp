#include "platform/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <system_error>

#include "platform/bus_guard.hpp"
#include "support/require.hpp"

namespace sparsp {

struct MappedFile::Mapping {
  // Without O_NONBLOCK, opening a pipe would hang before it could be refused.
  explicit Mapping(const std::filesystem::path& path)
      : descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    guard.reset();
    if (!bytes.empty()) ::munmap(bytes.data(), bytes.size());
    if (descriptor >= 0) ::close(descriptor);
  }

  int descriptor;
  struct stat status{};
  std::span<char> bytes;
  std::optional<BusGuard> guard;
};

MappedFile::MappedFile(const std::filesystem::path& path) {
  const auto file = std::make_shared<Mapping>(path);
  if (file->descriptor < 0)
    reject("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  require(::fstat(file->descriptor, &file->status) == 0 && S_ISREG(file->status.st_mode),
          "cannot read {}: it is not a regular file", path.string());
  if (const auto size = static_cast<std::size_t>(file->status.st_size); size > 0) {
    void* address = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file->descriptor, 0);
    if (address == MAP_FAILED)
      throw std::system_error(errno, std::generic_category(), "cannot map " + path.string());
    file->bytes = {static_cast<char*>(address), size};
    file->guard.emplace(file->bytes);
  }
  mapping_ = file;
}

std::string_view MappedFile::contents() const {
  return {mapping_->bytes.data(), mapping_->bytes.size()};
}

bool MappedFile::has_changed() const {
  const struct stat& then = mapping_->status;
  struct stat now{};
  return (mapping_->guard && mapping_->guard->has_tripped()) ||
         ::fstat(mapping_->descriptor, &now) != 0 || now.st_size != then.st_size ||
         now.st_mtim.tv_sec != then.st_mtim.tv_sec || now.st_mtim.tv_nsec != then.st_mtim.tv_nsec;
}

}  // namespace sparsp
