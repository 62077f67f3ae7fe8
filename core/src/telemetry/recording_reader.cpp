#include <fstream>
#include <map>
#include <utility>

#include "sparsp/recording.hpp"
#include "support/bytes.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "telemetry/recording_format.hpp"

namespace sparsp {
namespace {

std::string read_up_to(std::istream& file, std::size_t count) {
  std::string bytes(count, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(file.gcount());
  return bytes;
}

bool is_below(std::int64_t value, std::int64_t end) { return value >= 0 && value < end; }

}  // namespace

struct RecordingReader::State {
  using ChunkHeader = recording::ChunkHeader;
  using Kind = recording::ChunkKind;

  void expect(bool is_sound) const {
    require(is_sound, "{} is damaged at byte {}", name, position);
  }

  /// Nothing while the chunk is not yet whole.
  std::optional<ChunkHeader> header_at(std::int64_t offset) {
    constexpr std::uint32_t kMostChunkBytes = 1U << 29U;
    file.clear();
    const std::int64_t left =
        file.seekg(0, std::ios::end).tellg() - offset - std::int64_t{sizeof(ChunkHeader)};
    if (left < 0) return std::nullopt;
    const auto header = value_in<ChunkHeader>(read_up_to(file.seekg(offset), sizeof(ChunkHeader)));
    expect(header.bytes <= kMostChunkBytes);
    return std::cmp_greater_equal(left, header.bytes) ? std::optional(header) : std::nullopt;
  }

  std::string payload_after(const ChunkHeader& header) {
    std::string payload = read_up_to(file, header.bytes);
    expect(recording::checksum_of(payload) == header.checksum);
    return payload;
  }

  template <typename Value>
  std::vector<Value> values_after(const ChunkHeader& header) {
    expect(header.bytes % sizeof(Value) == 0 && !layout.devices.empty());
    return values_in<Value>(payload_after(header));
  }

  void read_spans(const ChunkHeader& header, Telemetry& events) {
    constexpr double kLongestRunSeconds = 1e8;
    const int ranks = count_of(layout.devices);
    for (const auto& s : values_after<recording::StoredSpan>(header)) {
      const bool is_received =
          s.activity == Activity::receive_tiles || s.activity == Activity::receive_mask_data;
      expect(is_below(s.rank, ranks) && (is_received ? is_below(s.peer, ranks) : s.peer == -1) &&
             is_below(s.step, layout.steps) && is_below(s.layer, layout.layers) &&
             s.lane <= Lane::incoming && s.activity <= Activity::receive_mask_data &&
             s.begin_seconds >= 0 && s.end_seconds >= s.begin_seconds &&
             s.end_seconds < kLongestRunSeconds);
      events.spans.push_back({s.begin_seconds, s.end_seconds, s.bytes, s.rank, s.peer, s.step,
                              s.pass, s.layer, s.lane, s.activity});
    }
  }

  void read_chunk(const ChunkHeader& header, Telemetry& events) {
    if (header.is(Kind::layout)) {
      expect(layout.devices.empty());
      events.layout = layout = recording::decode_layout(payload_after(header), name);
    } else if (header.is(Kind::spans)) {
      read_spans(header, events);
    } else if (header.is(Kind::calls)) {
      for (const auto& call : values_after<recording::StoredCall>(header)) {
        expect(is_below(call.step, layout.steps) && is_below(call.layer, layout.layers) &&
               is_below(call.plan_offset, position));
        events.calls.push_back({call.step, call.layer});
        if (call.plan_offset > 0) plan_offsets[{call.step, call.layer}] = call.plan_offset;
      }
    } else if (header.is(Kind::memory)) {
      for (const auto& sample : values_after<MemorySample>(header)) {
        expect(is_below(sample.step, layout.steps) &&
               is_below(sample.rank, count_of(layout.devices)));
        events.memory.push_back(sample);
      }
    } else if (header.is(Kind::errors)) {
      for (const auto& one : values_after<HeadError>(header)) {
        expect(is_below(one.step, layout.steps) && is_below(one.layer, layout.layers) &&
               is_below(one.head, layout.shape.heads));
        events.errors.push_back(one);
      }
    } else if (header.is(Kind::end)) {
      is_complete = true;
    }
  }

  std::string name;
  std::ifstream file;
  std::int64_t position = recording::kFirstChunk;
  RunLayout layout;
  std::map<std::pair<int, int>, std::int64_t> plan_offsets;
  bool is_complete = false;
};

bool RecordingReader::is_recording(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::ifstream file(path, std::ios::binary);
  return read_up_to(file, recording::kMagic.size()) == recording::kMagic;
}

RecordingReader::RecordingReader(const std::filesystem::path& path)
    : state_(std::make_unique<State>()) {
  require(is_recording(path), "{} is not a SparSP recording", path.string());
  state_->name = path.string();
  state_->file.open(path, std::ios::binary);
  const std::string version =
      read_up_to(state_->file.seekg(recording::kMagic.size()), sizeof recording::kVersion);
  require(version == raw_bytes_of(recording::kVersion) || version == raw_bytes_of(std::uint32_t{1}),
          "{} is a recording in a version that this SparSP cannot read", path.string());
}
RecordingReader::RecordingReader(RecordingReader&&) noexcept = default;
RecordingReader& RecordingReader::operator=(RecordingReader&&) noexcept = default;
RecordingReader::~RecordingReader() = default;

Telemetry RecordingReader::read() {
  constexpr std::size_t kEnoughSpans = 50'000;
  Telemetry events;
  while (events.spans.size() < kEnoughSpans) {
    const auto header = state_->header_at(state_->position);
    if (!header) break;
    state_->read_chunk(*header, events);
    state_->position += std::int64_t{sizeof *header} + header->bytes;
  }
  return events;
}

std::shared_ptr<const LayerPlan> RecordingReader::plan_at(int step, int layer) {
  const auto known = state_->plan_offsets.find({step, layer});
  if (known == state_->plan_offsets.end()) return nullptr;
  const auto header = state_->header_at(known->second).value_or(State::ChunkHeader{});
  state_->expect(header.is(State::Kind::plan));
  return std::make_shared<LayerPlan>(
      recording::decode_plan(state_->payload_after(header), state_->layout, state_->name));
}

bool RecordingReader::is_complete() const { return state_->is_complete; }

}  // namespace sparsp
