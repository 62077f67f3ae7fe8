#pragma once

#include <bit>
#include <string_view>

#include "sparsp/telemetry.hpp"

// What the writer and the reader share. docs/formats.md describes it.

namespace sparsp::recording {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "SPARSREC";
constexpr std::uint32_t kVersion = 2;
constexpr std::int64_t kFirstChunk = kMagic.size() + sizeof kVersion;

enum class ChunkKind : std::uint8_t { layout = 1, spans, end, plan, calls, memory, errors };

struct ChunkHeader {
  std::uint32_t kind;
  std::uint32_t bytes;
  std::uint32_t checksum;

  [[nodiscard]] bool is(ChunkKind other) const { return kind == static_cast<std::uint32_t>(other); }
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

struct StoredCall {
  std::int32_t step;
  std::int32_t layer;
  std::int64_t plan_offset;  ///< Of an earlier chunk, or 0.
};

static_assert(sizeof(StoredSpan) == 40 && sizeof(MemorySample) == 16 && sizeof(HeadError) == 16);

[[nodiscard]] std::uint32_t checksum_of(std::string_view bytes);

[[nodiscard]] std::string encode(const RunLayout& layout);
[[nodiscard]] std::string encode(const LayerPlan& layer);
/// These throw InvalidArgument about `origin` unless all sizes and indices agree.
[[nodiscard]] RunLayout decode_layout(std::string_view bytes, const std::string& origin);
[[nodiscard]] LayerPlan decode_plan(std::string_view bytes, const RunLayout& layout,
                                    const std::string& origin);

}  // namespace sparsp::recording
