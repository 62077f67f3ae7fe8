// A libFuzzer target for each of our parsers, chosen by --parser=NAME. Any input must be read or
// refused with InvalidArgument.

#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>

#include "models/families.hpp"
#include "pipeline/run_state.hpp"
#include "sparsp/recording.hpp"
#include "sparsp/saved_run.hpp"
#include "support/bytes.hpp"
#include "support/require.hpp"
#include "telemetry/recording_format.hpp"
#include "text/tokenizer_files.hpp"

namespace sparsp::testing {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFuzzedText =
    "A red  circle's moving\u00a0left, 12 \u732b \U0001F600 e\u0301</s>";

/// In the current folder, which the script that starts us has made for it.
fs::path file_with(std::string_view contents, const std::string& name = "input") {
  fs::path path = fs::path(std::to_string(::getpid())) / name;
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

void parse_weights(std::string_view contents) {
  const WeightSet checkpoint(file_with(contents));
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (tensor.is_readable()) std::ignore = tensor.floats();
  }
  std::ignore = describe_contents(checkpoint);
  if (const WeightFile& file = *checkpoint.first_file(); !file.pieces.empty())
    std::ignore =
        tokenizer_from_pieces(file.pieces, file.piece_scores, "input").encode(kFuzzedText, 16);
}

void parse_mask(std::string_view contents) {
  std::ignore = BlockMask::load(file_with(contents)).density();
}

void parse_recording(std::string_view contents) {
  // With wrong checksums, no change would get past them.
  std::string mended(contents);
  recording::ChunkHeader header{};
  for (std::size_t at = recording::kFirstChunk; at + sizeof header <= mended.size();
       at += sizeof header + header.bytes) {
    header = value_in<recording::ChunkHeader>(contents.substr(at));
    header.checksum = recording::checksum_of(contents.substr(at + sizeof header, header.bytes));
    std::memcpy(&mended[at], &header, sizeof header);
  }
  RecordingReader reader(file_with(mended));
  for (Telemetry events = reader.read(); !events.is_empty(); events = reader.read()) {
    for (const AttentionCall& call : events.calls)
      std::ignore = reader.plan_at(call.step, call.layer);
  }
}

void parse_checkpoint(std::string_view contents) {
  constexpr int kMostPixels = 1 << 20;
  static const std::unique_ptr<VideoModel> model = open_model(SPARSP_DEMO_MODEL, {});
  const fs::path file = file_with(contents);
  const std::optional<SavedRun> run = read_saved_run(file);
  std::ignore = Latents::size_in(file, model->architecture.latents);
  // A pattern may name any file, and a large video is slow without being wrong.
  if (!run || !(run->request.sparsity == "dense" || run->request.sparsity.starts_with("guarded")))
    return;
  const Request& request = run->request;
  if (1.0 * request.width.value_or(kMostPixels) * request.height.value_or(kMostPixels) *
          request.frames.value_or(kMostPixels) >
      kMostPixels)
    return;
  const ResolvedRequest resolved(*model, request);
  RunState(*model, resolved, {}).load(file);
}

/// A tokenizer.json, or CLIP's two files with a zero byte between them.
void parse_tokenizer(std::string_view contents) {
  const std::size_t gap = contents.find('\0');
  fs::path path = file_with(contents.substr(0, gap),
                            gap == std::string_view::npos ? "tokenizer.json" : "clip/vocab.json");
  if (gap != std::string_view::npos)
    path = file_with(contents.substr(gap + 1), "clip/merges.txt").parent_path();
  std::ignore = open_tokenizer(path).encode(kFuzzedText, 16);
}

void (*chosen_parser)(std::string_view) = nullptr;

}  // namespace
}  // namespace sparsp::testing

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's own
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace sparsp::testing;
  const std::map<std::string, void (*)(std::string_view)> parsers{
      {"--parser=safetensors", parse_weights},
      {"--parser=gguf", parse_weights},
      {"--parser=npy", parse_mask},
      {"--parser=recording", parse_recording},
      {"--parser=checkpoint", parse_checkpoint},
      {"--parser=tokenizer", parse_tokenizer}};
  sparsp::require(*count > 1 && parsers.contains((*arguments)[1]),
                  "the first argument must be --parser=NAME");
  chosen_parser = parsers.at((*arguments)[1]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    sparsp::testing::chosen_parser({reinterpret_cast<const char*>(data), size});
  } catch (const sparsp::InvalidArgument&) {  // NOLINT(bugprone-empty-catch): a refusal is right
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
