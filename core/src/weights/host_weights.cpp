#include "weights/host_weights.hpp"

#include "platform/environment.hpp"
#include "platform/scratch_file.hpp"

namespace sparsp {

std::filesystem::path HostWeights::folder() { return cache_folder() / "sparsp"; }

HostWeights::Claim HostWeights::claim(const std::string& name, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<std::byte>& room = rooms_[name];
  if (room) return {room};
  if (is_on_disk_) {
    room = map_scratch_file(folder(), bytes);
  } else {
    room.reset(static_cast<std::byte*>(::operator new(bytes)),
               [](void* data) { ::operator delete(data); });
  }
  return {room, true};
}

}  // namespace sparsp
