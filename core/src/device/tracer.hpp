#pragma once

#include <deque>
#include <mutex>

#include "device/device.hpp"
#include "support/numbers.hpp"

namespace sparsp {

/// Where the ranks' events gather, until any thread takes them.
class TelemetryQueue {
 public:
  void restart_clock() { clock_ = {}; }
  [[nodiscard]] double seconds() const { return clock_.seconds(); }
  void add(std::span<const Span> spans);
  void add(AttentionCall call, std::span<const float> errors);
  [[nodiscard]] Telemetry take();

 private:
  Stopwatch clock_;
  std::mutex mutex_;
  Telemetry events_;
};

/// Times all of a device's work in a pass. Like the laps of a stopwatch, each span
/// runs from the lane's previous event, so that it costs one event and not two.
class Tracer {
 public:
  Tracer(Device& device, int rank, TelemetryQueue& queue);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  /// Sets the device's clock by the host's. The device must be idle.
  void begin_pass(int step, int pass);
  /// Collects the rest as they end, so that reading them hides behind the last kernels.
  void end_pass();
  void begin_layer(int layer) { place_.layer = layer; }

  /// Ends a span where the lane's queue ends now.
  void lap(Lane lane, Activity activity, std::uint64_t bytes = 0, int peer = -1);
  /// Adds a span with the times of the latest lap.
  void add_to_lap(std::uint64_t bytes, int peer);
  /// Ends a stretch that is not worth a span.
  void skip(Lane lane);
  /// The same for a lane that has waited for the latest lap of `other`. It takes no event, which
  /// would hold up a copy engine.
  void follow(Lane lane, Lane other);

  /// Queues the spans that have ended. Best called while the host is ahead of the device.
  void collect();

  /// The device's kernels, each followed by a lap.
  [[nodiscard]] kernels::Kernels& kernels(Lane lane) {
    return *kernels_.at(static_cast<std::size_t>(lane));
  }

 private:
  struct Lap {
    std::unique_ptr<Event> end;  ///< Null if it shares the times of the lap before.
    Span span;
    bool is_shown = true;
    std::optional<Lane> follows;
  };

  Device& device_;
  TelemetryQueue& queue_;
  std::array<std::unique_ptr<kernels::Kernels>, 2> kernels_;
  Span place_;
  std::unique_ptr<Event> origin_;
  double origin_seconds_ = 0;
  std::deque<Lap> laps_;
  std::vector<std::unique_ptr<Event>> spare_events_;
  std::array<Span, kLanes.size()> latest_;
};

/// Ends a stretch in which `lane` did nothing but wait, if the device is traced.
void note_wait(Device& device, Lane lane);

}  // namespace sparsp
