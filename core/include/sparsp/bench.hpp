#pragma once

#include <functional>

#include "sparsp/forecast.hpp"
#include "sparsp/hardware.hpp"

// What `sparsp bench` and `sparsp doctor` measure. It serves those commands, and changes with them.

namespace sparsp {

struct BenchSetup {
  std::string model;  ///< What `workload` was described from.
  Workload workload;
  std::filesystem::path mask;     ///< If set, replaces the workload's tokens.
  std::optional<double> density;  ///< Of a random mask.
  Hardware hardware;
  std::optional<int> layers;        ///< Fewer than the model has, to save time.
  bool skips_rivals = false;        ///< But the strongest.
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

/// `kind` is kernel, transfer, attention, step or decode.
[[nodiscard]] SPARSP_API BenchResult run_benchmark(const std::string& kind,
                                                   const BenchSetup& setup);

/// One line of `sparsp doctor`.
struct Finding {
  std::string name;
  std::string result;
  bool is_fault = false;
};

/// Checks the libraries, and each card's kernels and routes against the CPU, and times them. No
/// finding names a file or a person.
SPARSP_API void examine_hardware(const Hardware& hardware,
                                 const std::function<void(const Finding&)>& on_finding);

}  // namespace sparsp
