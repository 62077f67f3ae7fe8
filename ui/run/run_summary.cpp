#include "ui/run/run_summary.hpp"

#include <algorithm>

namespace sparsp::ui {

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
    if (step.spans.empty()) {
      step.traffic.assign(ranks(), std::vector<std::uint64_t>(ranks()));
      step.begin_seconds = span.begin_seconds;
    }
    step.spans.push_back(span);
    step.passes_seen = std::max(step.passes_seen, span.pass + 1);
    step.begin_seconds = std::min(step.begin_seconds, span.begin_seconds);
    step.end_seconds = std::max(step.end_seconds, span.end_seconds);
    seconds = std::max(seconds, span.end_seconds);
    if (span.activity != Activity::receive_tiles) continue;
    step.traffic[span.peer][span.rank] += span.bytes;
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
}

int RunSummary::first_step() const {
  int step = 0;
  while (step + 1 < std::ssize(steps) && steps[step].spans.empty()) ++step;
  return step;
}

ByteMatrix RunSummary::traffic_up_to(int step) const {
  ByteMatrix total(ranks(), std::vector<std::uint64_t>(ranks()));
  for (int earlier = 0; earlier <= step && earlier < std::ssize(steps); ++earlier) {
    for (std::size_t from = 0; from < steps[earlier].traffic.size(); ++from) {
      std::ranges::transform(total[from], steps[earlier].traffic[from], total[from].begin(),
                             std::plus());
    }
  }
  return total;
}

int RunSummary::calls_up_to(int step) const {
  int calls = 0;
  for (int earlier = 0; earlier <= step && earlier < std::ssize(steps); ++earlier)
    calls += steps[earlier].layers_seen * steps[earlier].passes_seen;
  return calls;
}

}  // namespace sparsp::ui
