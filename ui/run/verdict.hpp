#pragma once

#include "ui/jobs/job.hpp"
#include "ui/run/run_summary.hpp"

namespace sparsp::ui {

/// Whether the cards paid off. The clip's time is measured. Its time on fewer cards is predicted
/// from the kernels' measured times and the cards' nominal speeds.
struct Verdict {
  /// A recording alone, or that of a running job, has no `times` but those of its steps.
  Verdict(const RunSummary& run, const ClipTimes& times, Strategy strategy);

  double reading = 0;
  double loading = 0;  ///< With all that lies between two passes.
  double passes = 0;
  double decoding = 0;
  [[nodiscard]] double seconds() const { return reading + loading + passes + decoding; }

  double seconds_alone = 0;  ///< On the first card, as one rank.
  QString first_card;
  QString sentence;
  QString footnote;  ///< A guidance split, cards that were left out, and the like.
};

}  // namespace sparsp::ui
