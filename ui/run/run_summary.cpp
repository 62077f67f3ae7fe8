#include "ui/run/run_summary.hpp"

#include <algorithm>

namespace sparsp::ui {
namespace {

void add_work(const Span& span, RankSummary& rank) {
  rank.takes_pass.at(span.pass > 0 ? 1 : 0) = true;
  if (span.lane > Lane::second_compute || span.activity == Activity::wait) return;
  const double seconds = span.end_seconds - std::max(span.begin_seconds, rank.busy_until);
  if (seconds <= 0) return;
  rank.computing += seconds;
  if (span.activity == Activity::matmul) rank.multiplying += seconds;
  rank.busy_until = span.end_seconds;
}

}  // namespace

void RateHistory::add(const Span& span) {
  for (; span.end_seconds >= kBins * bin_seconds_; bin_seconds_ *= 2) {
    for (std::size_t bin = 0; bin < kBins; ++bin)
      bytes_[bin] = bin < kBins / 2 ? bytes_[2 * bin] + bytes_[2 * bin + 1] : 0;
  }
  const auto first = static_cast<int>(span.begin_seconds / bin_seconds_);
  const int last = std::min(static_cast<int>(span.end_seconds / bin_seconds_), kBins - 1);
  for (int bin = first; bin <= last; ++bin) {
    const double inside = std::min(span.end_seconds, (bin + 1) * bin_seconds_) -
                          std::max(span.begin_seconds, bin * bin_seconds_);
    bytes_[bin] += static_cast<double>(span.bytes) *
                   (first == last ? 1 : inside / (span.end_seconds - span.begin_seconds));
  }
}

double RateHistory::rate(double begin, double end) const {
  double bytes = 0;
  for (auto bin = static_cast<int>(begin / bin_seconds_); bin < kBins && bin * bin_seconds_ < end;
       ++bin) {
    bytes += bytes_[bin] *
             (std::min(end, (bin + 1) * bin_seconds_) - std::max(begin, bin * bin_seconds_)) /
             bin_seconds_;
  }
  return end > begin ? bytes / (end - begin) : 0;
}

void RunSummary::add(const Telemetry& events) {
  if (events.layout) {
    layout = *events.layout;
    by_rank.resize(ranks());
    sent.resize(ranks());
    received.resize(ranks());
    block_of_token.resize(layout.tokens.size());
    for (int place = 0; place < std::ssize(layout.tokens); ++place)
      block_of_token[layout.tokens[place]] = place / layout.shape.block_size;
  }
  const auto step_at = [&](int step) -> StepSummary& {
    if (step >= std::ssize(steps)) steps.resize(step + 1);
    return steps[step];
  };
  for (const Span& span : events.spans) {
    StepSummary& step = step_at(span.step);
    if (step.spans.empty()) step.begin_seconds = span.begin_seconds;
    add_work(span, by_rank[span.rank]);
    step.spans.push_back(span);
    step.passes_seen = std::max(step.passes_seen, span.pass + 1);
    step.begin_seconds = std::min(step.begin_seconds, span.begin_seconds);
    step.end_seconds = std::max(step.end_seconds, span.end_seconds);
    seconds = std::max(seconds, span.end_seconds);
    if (span.activity != Activity::receive_tiles) continue;
    by_rank[span.peer].bytes_sent += span.bytes;
    by_rank[span.rank].bytes_received += span.bytes;
    sent[span.peer].add(span);
    received[span.rank].add(span);
  }
  for (const AttentionCall& call : events.calls) {
    int& seen = step_at(call.step).layers_seen;
    seen = std::max(seen, call.layer + 1);
  }
  for (const MemorySample& sample : events.memory) {
    StepSummary& step = step_at(sample.step);
    step.memory.resize(ranks());
    step.memory[sample.rank] = sample.bytes;
  }
  for (const HeadError& one : events.errors) {
    std::vector<float>& errors = step_at(one.step).errors[one.layer];
    errors.resize(layout.shape.heads);
    errors[one.head] = one.error;
  }
}

int RunSummary::first_step() const {
  int step = 0;
  while (step + 1 < std::ssize(steps) && steps[step].spans.empty()) ++step;
  return step;
}

std::uint64_t RunSummary::bytes_moved() const {
  std::uint64_t bytes = 0;
  for (const RankSummary& rank : by_rank) bytes += rank.bytes_received;
  return bytes;
}

std::array<double, 2> RunSummary::bytes_of_baselines() const {
  if (ranks() == 1) return {};
  double calls = 0;
  for (const StepSummary& step : steps) calls += step.layers_seen * step.passes_seen;
  // The layout has the figures for all ranks together.
  const auto ulysses = [](double count) { return 1 - 1 / count; };
  const int first = ranks_of_first_pass();
  const int second = splits_guidance() ? ranks() - first : first;
  return {
      calls * static_cast<double>(layout.ulysses_bytes) * (ulysses(first) + ulysses(second)) /
          (2 * ulysses(ranks())),
      calls * static_cast<double>(layout.ring_bytes) * (first + second - 2) / (2 * (ranks() - 1))};
}

int RunSummary::ranks_of_first_pass() const {
  const auto first_of_others = std::ranges::find_if(
      by_rank, [](const RankSummary& rank) { return rank.takes_pass[1] && !rank.takes_pass[0]; });
  return first_of_others == by_rank.begin() ? ranks()
                                            : static_cast<int>(first_of_others - by_rank.begin());
}

bool RunSummary::summarises() const {
  const auto sparsity = layout.settings.find("sparsity");
  return sparsity != layout.settings.end() && sparsity->second.starts_with("guarded");
}

double RunSummary::seconds_in_passes() const {
  double sum = 0;
  for (const StepSummary& step : steps) sum += step.end_seconds - step.begin_seconds;
  return sum;
}

}  // namespace sparsp::ui
