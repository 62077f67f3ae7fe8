#include "sparsp/bench.hpp"

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "platform/same_file.hpp"
#include "support/require.hpp"

namespace sparsp::cli {

void bench(const BenchOptions& options) {
  require_apart({options.recording}, {options.mask});
  const std::string model = model_or_demo(options.shape);
  const BenchResult result =
      run_benchmark(options.kind, {.model = model,
                                   .workload = describe_workload(model, options.request),
                                   .mask = options.mask,
                                   .density = options.density,
                                   .hardware = options.hardware,
                                   .layers = options.layers,
                                   .skips_rivals = options.skips_rivals,
                                   .recording = options.recording});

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
