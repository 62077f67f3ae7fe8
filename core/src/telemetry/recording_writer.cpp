#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <utility>

#include "platform/pending_file.hpp"
#include "sparsp/recording.hpp"
#include "support/bytes.hpp"
#include "telemetry/recording_format.hpp"

namespace sparsp {

using recording::ChunkKind;

struct RecordingWriter::State {
  /// Returns where the chunk starts.
  std::int64_t add(ChunkKind kind, std::string_view payload) {
    if (start) {
      start->write(recording::kMagic);
      start->write(raw_bytes_of(recording::kVersion));
      start->commit();
      start.reset();
      file.open(path, std::ios::binary | std::ios::app);
    }
    const recording::ChunkHeader header{static_cast<std::uint32_t>(kind),
                                        static_cast<std::uint32_t>(payload.size()),
                                        recording::checksum_of(payload)};
    if (!(file << raw_bytes_of(header) << payload << std::flush)) {
      throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(),
                                           std::generic_category().message(errno)));
    }
    return std::exchange(size, size + static_cast<std::int64_t>(sizeof header + payload.size()));
  }

  void add_spans(std::span<const Span> spans) {
    constexpr std::size_t kMostInChunk = 65'536;
    while (!spans.empty()) {
      std::vector<recording::StoredSpan> stored;
      for (const Span& s : spans.first(std::min(spans.size(), kMostInChunk))) {
        stored.push_back({s.begin_seconds,
                          s.end_seconds,
                          s.bytes,
                          s.step,
                          static_cast<std::int16_t>(s.layer),
                          static_cast<std::int16_t>(s.rank),
                          static_cast<std::int16_t>(s.peer),
                          static_cast<std::uint8_t>(s.pass),
                          s.lane,
                          s.activity,
                          {}});
      }
      add(ChunkKind::spans, raw_bytes(stored));
      spans = spans.subspan(stored.size());
    }
  }

  std::int64_t offset_of_plan(const AttentionCall& call) {
    constexpr std::int64_t kMostPlanBytes = std::int64_t{512} << 20U;
    if (std::exchange(latest_step, call.step) != call.step) {
      has_room = plan_bytes <= kMostPlanBytes * call.step / steps;
      std::erase_if(written, [](const auto& entry) { return entry.first.expired(); });
    }
    if (const auto known = written.find(call.plan); known != written.end()) return known->second;
    if (!call.plan || !has_room) return 0;
    const std::string bytes = recording::encode(*call.plan);
    plan_bytes += std::ssize(bytes);
    return written[call.plan] = add(ChunkKind::plan, bytes);
  }

  std::filesystem::path path;
  std::optional<PendingFile> start;
  std::ofstream file;
  std::int64_t size = recording::kFirstChunk;
  int steps = 1;
  int latest_step = -1;
  bool has_room = true;
  std::int64_t plan_bytes = 0;
  std::map<std::weak_ptr<const LayerPlan>, std::int64_t, std::owner_less<>> written;
};

RecordingWriter::RecordingWriter(const std::filesystem::path& path)
    : state_(std::make_unique<State>()) {
  state_->start.emplace(state_->path = path);
}
RecordingWriter::RecordingWriter(RecordingWriter&&) noexcept = default;
RecordingWriter& RecordingWriter::operator=(RecordingWriter&&) noexcept = default;
RecordingWriter::~RecordingWriter() = default;

void RecordingWriter::write(const Telemetry& events) {
  if (events.layout) {
    state_->steps = std::max(events.layout->steps, 1);
    state_->add(ChunkKind::layout, recording::encode(*events.layout));
  }
  std::vector<recording::StoredCall> calls;
  calls.reserve(events.calls.size());
  for (const AttentionCall& call : events.calls)
    calls.push_back({call.step, call.layer, state_->offset_of_plan(call)});
  if (!calls.empty()) state_->add(ChunkKind::calls, raw_bytes(calls));
  state_->add_spans(events.spans);
  if (!events.memory.empty()) state_->add(ChunkKind::memory, raw_bytes(events.memory));
  if (!events.errors.empty()) state_->add(ChunkKind::errors, raw_bytes(events.errors));
}

void RecordingWriter::finish() { state_->add(ChunkKind::end, {}); }

}  // namespace sparsp
