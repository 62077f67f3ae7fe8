#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "platform/pending_file.hpp"
#include "sparsp/recording.hpp"
#include "support/json.hpp"
#include "support/numbers.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kBufferBytes = 1U << 20U;
constexpr int kLanes = static_cast<int>(Lane::incoming) + 1;

/// Transfers from several ranks arrive together, and spans on one track must not overlap.
int track_of(const Span& span) {
  return span.peer < 0 ? static_cast<int>(span.lane) : kLanes + span.peer;
}

std::string naming(const char* kind, int rank, int track, const std::string& name) {
  return Json{{"ph", "M"},
              {"name", kind},
              {"pid", rank + 1},
              {"tid", track + 1},
              {"args", {{"name", name}}}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

void write_perfetto_trace(const std::filesystem::path& recording,
                          const std::filesystem::path& trace) {
  RecordingReader reader(recording);
  std::error_code error;
  require(!std::filesystem::equivalent(recording, trace, error),
          "the trace would replace the recording; give it another name");
  PendingFile file(trace);
  std::string text = R"({"traceEvents":[)";
  const char* separator = "\n";
  const auto add = [&](const std::string& event) {
    text.append(std::exchange(separator, ",\n")).append(event);
    if (text.size() > kBufferBytes) file.write(std::exchange(text, {}));
  };
  std::set<std::pair<int, int>> named;
  const auto add_span = [&](const Span& span) {
    const int track = track_of(span);
    if (named.emplace(span.rank, track).second) {
      add(naming("thread_name", span.rank, track,
                 span.peer < 0 ? name_of(span.lane) : fmt::format("from rank {}", span.peer)));
    }
    add(fmt::format(R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},)"
                    R"("args":{{"step":{},"pass":{},"layer":{},"bytes":{}}}}})",
                    name_of(span.activity), span.rank + 1, track + 1, 1e6 * span.begin_seconds,
                    1e6 * (span.end_seconds - span.begin_seconds), span.step, span.pass, span.layer,
                    span.bytes));
  };
  for (Telemetry events = reader.read(); !events.is_empty(); events = reader.read()) {
    const std::vector<std::string> devices = events.layout.value_or(RunLayout()).devices;
    for (int rank = 0; rank < count_of(devices); ++rank) {
      add(naming("process_name", rank, 0, fmt::format("rank {}: {}", rank, devices[rank])));
    }
    std::ranges::for_each(events.spans, add_span);
  }
  file.write(text + "\n]}\n");
  file.commit();
}

}  // namespace sparsp
