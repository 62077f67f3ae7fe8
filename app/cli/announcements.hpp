#pragma once

#include "commands.hpp"
#include "support/numbers.hpp"

// What a run says of itself before it starts.

namespace sparsp::cli {

void announce(const ModelInfo& model, const CompletedRequest& completed, const Pipeline& pipeline,
              const Hardware& hardware);
/// The parts whose names start so.
void announce_files(const ModelInfo& model, std::string_view parts = "");
void announce_done(const std::filesystem::path& output, const Stopwatch& stopwatch);
/// Says nothing of a plan that needs no economies.
void announce(const MemoryPlan& plan);
/// The result of a dry run, on standard output.
void print_prediction(const MemoryPlan& plan, const StageSeconds& seconds);

}  // namespace sparsp::cli
