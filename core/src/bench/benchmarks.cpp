#include "bench/benchmarks.hpp"

#include <map>

#include "device/cuda_device.hpp"
#include "support/require.hpp"

namespace sparsp {

BenchResult run_benchmark(const std::string& kind, const BenchSetup& setup) {
  static const std::map<std::string, BenchResult (*)(const BenchSetup&)> benchmarks{
      {"kernel", bench_kernel},   {"transfer", bench_transfer}, {"attention", bench_attention},
      {"routing", bench_routing}, {"step", bench_step},         {"decode", bench_decode}};
  require(benchmarks.contains(kind),
          "unknown benchmark \"{}\"; use kernel, transfer, attention, routing, step or decode",
          kind);
  require(setup.recording.empty() || kind == "step", "only the step benchmark takes --record");
  const KeepCurrentCard keeper;
  return benchmarks.at(kind)(setup);
}

}  // namespace sparsp
