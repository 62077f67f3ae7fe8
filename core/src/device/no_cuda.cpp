#include "device/card_support.hpp"
#include "device/cuda_device.hpp"
#include "device/profiler_range.hpp"
#include "sparsp/shared_pixels.hpp"
#include "support/require.hpp"

namespace sparsp {

ProfilerRange::ProfilerRange(const char* /*name*/) {}
ProfilerRange::~ProfilerRange() = default;

CardSearch find_cards() {
  return {{}, "this build has no CUDA support; install the CUDA toolkit and cuDNN 9, and rebuild"};
}

Devices open_card(const Card& card, int /*slices*/) {
  reject("cannot open cuda:{}: {}", card.index, find_cards().obstacle);
}

Devices open_parts_of(const Card& card, const std::vector<int>& /*multiprocessors*/,
                      bool /*convolves*/) {
  return open_card(card, 1);
}

void copy_on_stream(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, int card,
                    void* /*stream*/) {
  reject("cannot use a tensor on cuda:{}: {}", card, find_cards().obstacle);
}

kernels::LibraryVersions library_versions() { return {}; }

KeepCurrentCard::KeepCurrentCard() = default;
KeepCurrentCard::~KeepCurrentCard() = default;

std::unique_ptr<SharedPixels> SharedPixels::open(const ExportedBuffer& /*buffer*/, int /*card*/) {
  return nullptr;
}

}  // namespace sparsp
