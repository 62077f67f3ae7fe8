#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What a run did and when, from the devices' own events.

namespace sparsp {

/// A rank's queues. Each runs its work in order, and at the same time as the others.
enum class Lane : std::uint8_t {
  compute,
  second_compute,  ///< Takes every other group of heads, to fill the gaps between kernels.
  outgoing,
  incoming
};

enum class Activity : std::uint8_t {
  wait,  ///< For another rank's data, or for the host.
  matmul,
  attention,
  pack,  ///< Into tiles, or out of them.
  pointwise,
  choose_mask,
  send_tiles,
  receive_tiles,
  send_mask_data,
  receive_mask_data
};

/// One kernel, wait or transfer.
struct Span {
  double begin_seconds = 0;  ///< From the start of denoising.
  double end_seconds = 0;
  std::uint64_t bytes = 0;  ///< Of a transfer. What goes to several ranks may be sent only once.
  int rank = 0;
  int peer = -1;  ///< Where received bytes come from.
  int step = 0;
  int pass = 0;  ///< 0 with the prompt, 1 with the negative prompt.
  int layer = 0;
  Lane lane = Lane::compute;
  Activity activity = Activity::wait;

  bool operator==(const Span&) const = default;
};

/// The news since the last of these. Spans of different lanes come in no particular order.
struct Telemetry {
  std::vector<std::string> devices;  ///< [rank], in a run's first news alone.
  std::vector<Span> spans;
};

[[nodiscard]] const char* name_of(Lane lane);
[[nodiscard]] const char* name_of(Activity activity);

}  // namespace sparsp
