#include <nlohmann/json.hpp>

#include "bench/benchmarks.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "support/require.hpp"

namespace sparsp::cli {

void bench(const BenchOptions& options) {
  require(options.kind == "kernel", "unknown benchmark \"{}\"; use kernel", options.kind);
  const BenchSetup setup{describe_workload(options.shape, {}), options.mask, options.density,
                         options.hardware};
  const BenchResult result = bench_kernel(setup);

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
      if (table.size() == 2) table[0].push_back(figure.key);
      table.back().push_back(figure.key == "seconds" ? format_seconds(figure.value)
                                                     : fmt::format("{:.4g}", figure.value));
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
