#include "sparsp/recording.hpp"

#include <zlib.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <optional>

#include "support/bytes.hpp"
#include "support/json.hpp"
#include "support/numbers.hpp"
#include "support/pending_file.hpp"

// docs/formats.md describes the layout.

namespace sparsp {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "SPARSREC";
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kMostSpansInChunk = 65'536;
constexpr std::uint32_t kMostChunkBytes = 1U << 28U;

enum class ChunkKind : std::uint8_t { run = 1, spans = 2, end = 3 };

struct ChunkHeader {
  std::uint32_t kind;
  std::uint32_t bytes;
  std::uint32_t checksum;
};

struct StoredSpan {
  double begin_seconds;
  double end_seconds;
  std::uint64_t bytes;
  std::int32_t step;
  std::int16_t layer;
  std::int16_t rank;
  std::int16_t peer;
  std::uint8_t pass;
  Lane lane;
  Activity activity;
  std::array<std::uint8_t, 3> zeros;
};
static_assert(sizeof(StoredSpan) == 40);

StoredSpan store(const Span& span) {
  return {span.begin_seconds,
          span.end_seconds,
          span.bytes,
          span.step,
          static_cast<std::int16_t>(span.layer),
          static_cast<std::int16_t>(span.rank),
          static_cast<std::int16_t>(span.peer),
          static_cast<std::uint8_t>(span.pass),
          span.lane,
          span.activity,
          {}};
}

std::uint32_t checksum_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string read_up_to(std::istream& file, std::size_t count) {
  std::string bytes(count, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(file.gcount());
  return bytes;
}

}  // namespace

struct RecordingWriter::State {
  void add(ChunkKind kind, std::string_view payload) {
    if (start) {
      start->write(kMagic);
      start->write(text_of_value(kVersion));
      start->commit();
      start.reset();
      file.open(path, std::ios::binary | std::ios::app);
    }
    const ChunkHeader header{static_cast<std::uint32_t>(kind),
                             static_cast<std::uint32_t>(payload.size()), checksum_of(payload)};
    if (!(file << text_of_value(header) << payload << std::flush)) {
      throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(),
                                           std::generic_category().message(errno)));
    }
  }

  std::filesystem::path path;
  std::optional<PendingFile> start;
  std::ofstream file;
};

RecordingWriter::RecordingWriter(const std::filesystem::path& path)
    : state_(std::make_unique<State>()) {
  state_->start.emplace(state_->path = path);
}
RecordingWriter::RecordingWriter(RecordingWriter&&) noexcept = default;
RecordingWriter& RecordingWriter::operator=(RecordingWriter&&) noexcept = default;
RecordingWriter::~RecordingWriter() = default;

void RecordingWriter::write(const Telemetry& news) {
  if (!news.devices.empty()) state_->add(ChunkKind::run, Json{{"devices", news.devices}}.dump());
  for (std::span<const Span> left = news.spans; !left.empty();) {
    std::vector<StoredSpan> stored(std::min(left.size(), kMostSpansInChunk));
    std::ranges::transform(left.first(stored.size()), stored.begin(), store);
    state_->add(ChunkKind::spans, text_of_values(stored));
    left = left.subspan(stored.size());
  }
}

void RecordingWriter::finish() { state_->add(ChunkKind::end, {}); }

struct RecordingReader::State {
  void expect(bool is_sound) const {
    require(is_sound, "{} is damaged at byte {}", name, position);
  }

  void add_spans(std::string_view payload, Telemetry& news) const {
    expect(payload.size() % sizeof(StoredSpan) == 0);
    for (const StoredSpan& s : values_in<StoredSpan>(payload)) {
      expect(s.rank >= 0 && s.rank < ranks && s.peer >= -1 && s.peer < ranks &&
             s.lane <= Lane::incoming && s.activity <= Activity::receive_mask_data &&
             std::isfinite(s.end_seconds - s.begin_seconds));
      news.spans.push_back({s.begin_seconds, s.end_seconds, s.bytes, s.rank, s.peer, s.step, s.pass,
                            s.layer, s.lane, s.activity});
    }
  }

  /// False at the end of what has been written, which may lie inside a chunk.
  bool read_chunk(Telemetry& news) {
    file.clear();
    const std::streamoff left = file.seekg(0, std::ios::end).tellg() - position;
    if (left < std::streamoff{sizeof(ChunkHeader)}) return false;
    const auto header =
        value_in<ChunkHeader>(read_up_to(file.seekg(position), sizeof(ChunkHeader)));
    expect(header.bytes <= kMostChunkBytes);
    const auto size = static_cast<std::streamoff>(sizeof header + header.bytes);
    if (left < size) return false;
    const std::string payload = read_up_to(file, header.bytes);
    expect(checksum_of(payload) == header.checksum);
    const auto is = [&](ChunkKind kind) { return header.kind == static_cast<std::uint32_t>(kind); };
    if (is(ChunkKind::run)) {
      expect(ranks == 0);
      interpret_json(name, [&] { parse_json(payload, name).at("devices").get_to(news.devices); });
      ranks = count_of(news.devices);
    }
    if (is(ChunkKind::spans)) add_spans(payload, news);
    is_complete = is_complete || is(ChunkKind::end);
    position += size;
    return true;
  }

  std::string name;
  std::ifstream file;
  std::streamoff position = kMagic.size() + sizeof kVersion;
  int ranks = 0;
  bool is_complete = false;
};

bool RecordingReader::is_recording(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::ifstream file(path, std::ios::binary);
  return read_up_to(file, kMagic.size()) == kMagic;
}

RecordingReader::RecordingReader(const std::filesystem::path& path)
    : state_(std::make_unique<State>()) {
  require(is_recording(path), "{} is not a SparSP recording", path.string());
  state_->name = path.string();
  state_->file.open(path, std::ios::binary);
  const std::string version = read_up_to(state_->file.seekg(kMagic.size()), sizeof kVersion);
  require(version == text_of_value(kVersion),
          "{} is a recording in a version that this SparSP cannot read", path.string());
}
RecordingReader::RecordingReader(RecordingReader&&) noexcept = default;
RecordingReader& RecordingReader::operator=(RecordingReader&&) noexcept = default;
RecordingReader::~RecordingReader() = default;

Telemetry RecordingReader::read() {
  Telemetry news;
  while (state_->read_chunk(news)) {
  }
  return news;
}

bool RecordingReader::is_complete() const { return state_->is_complete; }

}  // namespace sparsp
