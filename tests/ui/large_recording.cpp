// Times the opening of a recording of HunyuanVideo's size at 720p. Its contents are made up.
//
//   sparsp-large-recording write FILE && sparsp-large-recording open FILE

#include <sys/resource.h>

#include <chrono>
#include <iostream>
#include <numeric>

#include "ui/run/run_follower.hpp"

namespace {

using namespace sparsp;

constexpr int kRanks = 8;
constexpr int kBlocks = 900;
constexpr int kSpansOfRankInLayer = 450;  // what 16 stages between 8 ranks give

std::shared_ptr<const LayerPlan> banded_plan(const RunLayout& run, int seed) {
  auto mask = std::make_shared<BlockMask>(run.shape.heads, kBlocks);
  for (int row = 0; row < run.shape.heads * kBlocks; ++row) {
    const int reach = 20 + (row / kBlocks * 7 + seed) % 100;
    for (int key = std::max(0, row % kBlocks - reach);
         key < std::min(kBlocks, row % kBlocks + reach); ++key)
      mask->keep(row / kBlocks, row % kBlocks, key);
  }
  return std::make_shared<LayerPlan>(LayerPlan{
      mask, {Strategy::sparsp, kRanks, run.home, std::vector(run.shape.heads, run.home)}});
}

void write_recording(const char* file) {
  RunLayout run{std::vector<std::string>(kRanks, "made up"),
                {std::vector<RankSpeed>(kRanks), {}},
                50,
                1,
                60,
                {24},
                {30, 48, 80}};
  run.tokens.resize(std::size_t{kBlocks} * run.shape.block_size);
  std::iota(run.tokens.begin(), run.tokens.end(), 0);
  for (int block = 0; block < kBlocks; ++block) run.home.push_back(block * kRanks / kBlocks);
  RecordingWriter writer(file);
  writer.write({run});
  for (int call = 0; call < run.steps * run.layers; ++call) {
    Telemetry events{.calls = {{call / run.layers, call % run.layers, banded_plan(run, call)}}};
    for (int i = 0; i < kRanks * kSpansOfRankInLayer; ++i) {
      const double begin = 0.1 * (call + 1.0 * i / (kRanks * kSpansOfRankInLayer));
      const bool is_received = i % 4 != 0;
      events.spans.push_back({begin, begin + 1e-5, is_received ? 500'000U : 0, i / 4 % kRanks,
                              is_received ? (i / 4 + i % 4) % kRanks : -1, call / run.layers, 0,
                              call % run.layers, is_received ? Lane::incoming : Lane::compute,
                              is_received ? Activity::receive_tiles : Activity::attention});
    }
    writer.write(events);
  }
  writer.finish();
}

void open_recording(const char* file) {
  const auto start = std::chrono::steady_clock::now();
  ui::RunFollower follower(file);
  for (bool is_open = false; !is_open; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const auto held = follower.lock();
    if (!follower.error().empty()) throw std::runtime_error(follower.error());
    is_open = follower.is_complete() && follower.plan_at(25, 30);
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
            << " s, " << usage.ru_maxrss / 1024 << " MiB\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: sparsp-large-recording write|open FILE");
  (std::string_view(argv[1]) == "write" ? write_recording : open_recording)(argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
