#include "platform/name_claim.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace sparsp {

NameClaim::NameClaim(const std::filesystem::path& file)
    : folder_(::open(std::filesystem::absolute(file).parent_path().c_str(),
                     O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  // A folder takes only shared locks. So take one, and then ask whether anyone else has it too.
  struct flock lock{};
  lock.l_type = F_RDLCK;
  lock.l_start = static_cast<off_t>(hash_value(file.filename()) >> 2U);
  lock.l_len = 1;
  if (::fcntl(folder_, F_OFD_SETLK, &lock) != 0) return;
  lock.l_type = F_WRLCK;
  is_contested_ = ::fcntl(folder_, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

NameClaim::~NameClaim() {
  if (folder_ >= 0) ::close(folder_);
}

}  // namespace sparsp
