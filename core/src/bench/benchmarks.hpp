#pragma once

#include "sparsp/forecast.hpp"
#include "sparsp/pipeline.hpp"

// What `sparsp bench` measures. It reaches below the public API, and is no part of it.

namespace sparsp {

struct BenchSetup {
  Workload workload;
  std::filesystem::path mask;     ///< If set, replaces the workload's tokens.
  std::optional<double> density;  ///< Of a random mask.
  Hardware hardware;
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
[[nodiscard]] BenchResult bench_kernel(const BenchSetup& setup);

}  // namespace sparsp
