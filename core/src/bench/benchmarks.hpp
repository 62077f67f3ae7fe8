#pragma once

#include "sparsp/forecast.hpp"
#include "sparsp/pipeline.hpp"

// What `sparsp bench` measures. It reaches below the public API, and is no part of it.

namespace sparsp {

struct BenchSetup {
  std::string model;  ///< What `workload` was described from.
  Workload workload;
  std::filesystem::path mask;     ///< If set, replaces the workload's tokens.
  std::optional<double> density;  ///< Of a random mask.
  Hardware hardware;
  std::optional<int> layers;  ///< Fewer than the model has, to save time.
  WireFormat wire = WireFormat::exact;
  QkFormat qk = QkFormat::exact;
  bool skips_rivals = false;
  std::filesystem::path recording;  ///< If set, receives the trace of one pass of `auto`.
};

struct Figure {
  std::string key;
  double value = 0;
};

struct BenchRow {
  std::string name;
  std::vector<Figure> figures;
};

struct BenchResult {
  std::string title;
  std::string devices;
  std::vector<BenchRow> rows;
};

/// The attention kernel alone, on one rank.
[[nodiscard]] SPARSP_API BenchResult bench_kernel(const BenchSetup& setup);

/// The transport alone, on the copies of a real plan, beside plain copies over the same links.
[[nodiscard]] SPARSP_API BenchResult bench_transfer(const BenchSetup& setup);
/// One layer's attention under each strategy, beside the floor that no schedule can pass.
[[nodiscard]] SPARSP_API BenchResult bench_attention(const BenchSetup& setup);
/// One transformer pass under each strategy, and what making its masks costs.
[[nodiscard]] SPARSP_API BenchResult bench_step(const BenchSetup& setup);

/// The VAE's decoder, from latents to 8-bit frames in host memory; Wan's with a band for each rank.
/// The bands of one card take turns on all of it.
[[nodiscard]] SPARSP_API BenchResult bench_decode(const BenchSetup& setup);

}  // namespace sparsp
