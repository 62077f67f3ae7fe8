#include <map>
#include <nlohmann/json.hpp>

#include "bench/benchmarks.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "support/require.hpp"
#include "support/same_file.hpp"

namespace sparsp::cli {

void bench(const BenchOptions& options) {
  static const std::map<std::string, BenchResult (*)(const BenchSetup&)> benchmarks{
      {"kernel", bench_kernel},
      {"transfer", bench_transfer},
      {"attention", bench_attention},
      {"step", bench_step},
      {"decode", bench_decode}};
  require(benchmarks.contains(options.kind),
          "unknown benchmark \"{}\"; use kernel, transfer, attention, step or decode",
          options.kind);
  require(options.recording.empty() || options.kind == "step",
          "only the step benchmark takes --record");
  require_apart({options.recording}, {options.mask});
  const BenchResult result = benchmarks.at(options.kind)(
      {model_or_demo(options.shape),
       describe_workload(model_or_demo(options.shape), options.request), options.mask,
       options.density, options.hardware, options.layers, options.request.wire, options.request.qk,
       options.skips_rivals, options.recording});

  Document document{{"version", 1},
                    {"benchmark", options.kind},
                    {"shape", options.shape},
                    {"devices", result.devices}};
  std::vector<std::vector<std::string>> table{{""}};
  for (const BenchRow& row : result.rows) {
    Document entry{{"name", row.name}};
    table.push_back({row.name});
    for (const Figure& figure : row.figures) {
      entry[figure.key] = figure.value;
      if (std::ranges::count(table[0], figure.key) == 0) table[0].push_back(figure.key);
      table.back().resize(table[0].size());
      table.back()[std::ranges::find(table[0], figure.key) - table[0].begin()] =
          figure.key.ends_with("seconds") ? format_seconds(figure.value)
          : figure.key == "bytes"         ? format_bytes(figure.value)
                                          : fmt::format("{:.4g}", figure.value);
    }
    document["results"].push_back(entry);
  }
  if (options.json) {
    print_json(document);
    return;
  }
  fmt::print("{}, random data, on {}\n\n", result.title, result.devices);
  print_table(table);
}

}  // namespace sparsp::cli
