#include "weights/uploader.hpp"

#include <algorithm>

namespace sparsp {
namespace {

constexpr std::size_t kBounceBytes = std::size_t{16} << 20U;

}  // namespace

Uploader::Uploader(Device& device) : device_(device) {
  if (device.is_cpu()) return;
  for (Bounce& bounce : bounces_) {
    bounce = {device.allocate_pinned(kBounceBytes), device.make_event()};
  }
}

void Uploader::read_into(const StoredTensor& source, const Matrix& to, std::int64_t skipped) {
  const std::size_t size = size_of(to.type);
  upload(to.data, to.bytes(), [&](std::size_t first, std::size_t bytes, void* out) {
    source.read(skipped + static_cast<std::int64_t>(first / size),
                static_cast<std::int64_t>(bytes / size), to.type, out);
  });
}

void Uploader::copy_into(const StoredTensor& source, void* to) {
  upload(to, source.bytes.size(), std::bind_front(&StoredTensor::copy, &source));
}

// All host threads read the file into one pinned buffer while the card copies from the other.
void Uploader::upload(void* to, std::size_t bytes,
                      const std::function<void(std::size_t, std::size_t, void*)>& read) {
  device_.feed([&] {
    if (device_.is_cpu()) {
      read(0, bytes, to);
      return;
    }
    for (std::size_t first = 0; first < bytes; first += kBounceBytes) {
      const std::size_t part = std::min(kBounceBytes, bytes - first);
      Bounce& bounce = bounces_[next_bounce_++ % bounces_.size()];
      device_.await(*bounce.sent);
      read(first, part, bounce.pinned.data());
      device_.copy(static_cast<std::byte*>(to) + first, bounce.pinned.data(), part, Lane::compute);
      device_.record(*bounce.sent, Lane::compute);
    }
  });
}

}  // namespace sparsp
