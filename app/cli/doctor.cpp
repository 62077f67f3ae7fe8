#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "sparsp/bench.hpp"

namespace sparsp::cli {

void examine(const Hardware& hardware, bool json) {
  Document findings = Document::array();
  int faults = 0;
  // Line by line, so that a crash or a hang shows where it was.
  examine_hardware(hardware, [&](const Finding& finding) {
    faults += finding.is_fault ? 1 : 0;
    findings.push_back(
        {{"name", finding.name}, {"result", finding.result}, {"is_fault", finding.is_fault}});
    if (json) return;
    fmt::print("{:6}{:44}{}\n", finding.is_fault ? "FAULT" : "ok", finding.name, finding.result);
    std::fflush(stdout);
  });
  if (json) print_json({{"version", 1}, {"findings", findings}});
  if (faults > 0)
    throw std::runtime_error(fmt::format("{} of {} checks failed", faults, findings.size()));
}

}  // namespace sparsp::cli
