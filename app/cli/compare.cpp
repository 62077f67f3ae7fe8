#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "documents.hpp"
#include "outputs.hpp"
#include "platform/interrupts.hpp"
#include "support/frame_metrics.hpp"
#include "support/require.hpp"

namespace sparsp::cli {
namespace {

using Pixels = std::vector<std::uint8_t>;

void require_comparable(const CompareOptions& options, const VideoFileInfo& a,
                        const VideoFileInfo& b) {
  const auto size_of = [](const VideoFileInfo& video) {
    return fmt::format("{} frames of {}x{}", video.frames, video.settings.width,
                       video.settings.height);
  };
  require(size_of(a) == size_of(b), "{} has {}, and {} has {}; they must be the same",
          options.a.string(), size_of(a), options.b.string(), size_of(b));
  require(a.frames > 0 && std::min(a.settings.width, a.settings.height) >= kSsimWindow,
          "{} has {}; SSIM needs a frame of at least {}x{}", options.a.string(), size_of(a),
          kSsimWindow, kSsimWindow);
}

/// Null unless both videos hold their request.
Document request_differences(const Document& a, const Document& b) {
  if (a.is_null() || b.is_null()) return nullptr;
  Document differences = Document::object();
  for (const Document* request : {&a, &b}) {
    for (const auto& item : request->items()) {
      const Document left = a.value(item.key(), Document());
      const Document right = b.value(item.key(), Document());
      if (left != right && item.key() != "version")
        differences[item.key()] = Document::array({left, right});
    }
  }
  return differences;
}

std::unique_ptr<VideoWriter> open_side_by_side(const CompareOptions& options,
                                               const VideoFileInfo& video) {
  if (options.output.empty()) return nullptr;
  std::vector<ModelFile> inputs;
  for (const std::filesystem::path& path : {options.a, options.b}) {
    inputs.push_back({"video", path});
    for (const auto& file : video_files(path, video.frames)) inputs.push_back({"video", file});
  }
  require_outputs_apart(options, video.frames, {}, inputs);
  // PNG frames have no rate but their request's.
  const Document request = request_in(video);
  const Document asked = request.contains("fps") ? request["fps"] : Document();
  const int fallback = asked.is_number_unsigned() ? asked.get<int>() : VideoSettings().fps;
  return std::make_unique<VideoWriter>(
      options.output, VideoSettings{.width = 2 * video.settings.width,
                                    .height = video.settings.height,
                                    .fps = video.settings.fps > 0 ? video.settings.fps : fallback,
                                    .overwrite = options.request.overwrite});
}

Pixels side_by_side(const Pixels& left, const Pixels& right, int width) {
  const std::ptrdiff_t row = std::ptrdiff_t{3} * width;
  Pixels both;
  for (std::ptrdiff_t at = 0; at < std::ssize(left); at += row) {
    for (const Pixels* half : {&left, &right})
      both.insert(both.end(), half->begin() + at, half->begin() + at + row);
  }
  return both;
}

Document describe_scores(const VideoScores& scores) {
  const auto& [errors, ssims] = scores;
  const std::size_t worst = scores.worst_frame();
  std::vector<double> psnrs;
  std::ranges::transform(errors, std::back_inserter(psnrs), psnr_of);
  return {{"version", 1},
          {"psnr", scores.mean_psnr()},
          {"ssim", scores.mean_ssim()},
          {"identical", errors[worst] == 0},
          {"worst_frame", {{"index", worst}, {"psnr", psnrs[worst]}, {"ssim", ssims[worst]}}},
          {"frame_psnr", psnrs},
          {"frame_ssim", ssims}};
}

void print_comparison(const CompareOptions& options, const Document& document) {
  const auto scores = [](const Document& of) {
    return fmt::format("PSNR {:.2f} dB, SSIM {:.4f}", of["psnr"].get<double>(),
                       of["ssim"].get<double>());
  };
  const Document& worst = document["worst_frame"];
  if (document["identical"]) {
    fmt::print("The frames are identical.\n");
  } else {
    fmt::print("{}\nThe worst frame is {}: {}\n", scores(document), worst["index"].get<int>(),
               scores(worst));
  }
  const Document& differences = document["differences"];
  if (differences.empty()) {
    fmt::print("{}\n", differences.is_null() ? "They do not both hold their request."
                                             : "Their requests are the same.");
    return;
  }
  const auto shown = [](const Document& value) { return value.is_null() ? "-" : to_text(value); };
  std::vector<std::vector<std::string>> rows{{}, {"", options.a.string(), options.b.string()}};
  for (const auto& item : differences.items())
    rows.push_back({item.key(), shown(item.value()[0]), shown(item.value()[1])});
  print_table(rows, true);
}

}  // namespace

void compare(const CompareOptions& options) {
  VideoReader a(options.a);
  VideoReader b(options.b);
  require_comparable(options, a.info(), b.info());
  const int width = a.info().settings.width;
  const std::unique_ptr<VideoWriter> both = open_side_by_side(options, a.info());
  catch_interrupts();
  VideoScores scores;
  while (true) {
    if (is_interrupted()) throw Cancelled();
    const Pixels left = a.read();
    const Pixels right = b.read();
    if (left.empty() && right.empty() && !scores.errors.empty()) break;
    require(!left.empty() && !right.empty(), "{} is damaged or cut short after {} frames",
            (left.empty() ? options.a : options.b).string(), scores.errors.size());
    scores.add(left, right, width);
    if (both) both->write(side_by_side(left, right, width));
  }
  if (const auto moved = both ? both->finish() : ""; !moved.empty())
    log_warning(
        fmt::format("the earlier {} was moved to {}", options.output.string(), moved.string()));
  Document document = describe_scores(scores);
  document["differences"] = request_differences(request_in(a.info()), request_in(b.info()));
  document["warnings"] = logged_warnings();
  if (options.json) {
    print_json(document);
  } else {
    print_comparison(options, document);
  }
}

}  // namespace sparsp::cli
