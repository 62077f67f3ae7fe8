#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sparsp/plan.hpp"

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

/// What stays the same through a run.
struct RunLayout {
  std::vector<std::string> devices;  ///< [rank]
  Topology topology;
  int steps = 1;
  int passes = 1;  ///< In a step.
  int layers = 1;
  AttentionShape shape;
  std::array<int, 3> grid{};  ///< Video tokens along time, height and width.
  /// Indices into the grid, frame by frame and row by row, in the order that the blocks take them.
  std::vector<int> tokens;
  /// [block]. Where the guidance passes run on two halves of the ranks, those of the first half.
  std::vector<int> home;
  /// What one attention call would move between all ranks under these strategies.
  std::uint64_t ulysses_bytes = 0;
  std::uint64_t ring_bytes = 0;
  /// The options that decide the result, by name, but for prompts and files.
  std::map<std::string, std::string> settings;
  /// [rank]: its link's bytes a second each way, or 0 where that was not measured.
  std::vector<double> link_capacities;
};

struct LayerPlan {
  std::shared_ptr<const BlockMask> mask;
  Plan plan;
};

/// One layer's attention in a step's first pass.
struct AttentionCall {
  int step = 0;
  int layer = 0;
  std::shared_ptr<const LayerPlan> plan;  ///< Calls with the same mask may share it.
};

struct MemorySample {
  int step = 0;
  int rank = 0;
  std::uint64_t bytes = 0;
};

/// What the guard measured of one head in an AttentionCall.
struct HeadError {
  int step = 0;
  int layer = 0;
  int head = 0;
  float error = 0;
};

/// The events since the last of these. Spans of different lanes come in no particular order.
struct Telemetry {
  std::optional<RunLayout> layout;  ///< In the first of a run's alone.
  std::vector<Span> spans;
  std::vector<AttentionCall> calls;
  std::vector<MemorySample> memory;
  std::vector<HeadError> errors;

  [[nodiscard]] bool is_empty() const {
    return !layout && spans.empty() && calls.empty() && memory.empty() && errors.empty();
  }
};

[[nodiscard]] SPARSP_API const char* name_of(Lane lane);
[[nodiscard]] SPARSP_API const char* name_of(Activity activity);

}  // namespace sparsp
