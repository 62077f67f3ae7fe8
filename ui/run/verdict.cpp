#include "ui/run/verdict.hpp"

#include <algorithm>

#include "ui/format.hpp"

namespace sparsp::ui {
namespace {

struct UsedCard {
  QString name;
  double flops = 0;
};

/// Slices, and the ranks on a processor, are parts of one.
std::vector<UsedCard> cards_of(const RunLayout& layout) {
  std::vector<UsedCard> cards;
  for (std::size_t rank = 0; rank < layout.devices.size(); ++rank) {
    const QString name = name_of_card(layout.devices[rank]);
    const RankSpeed& speed = layout.topology.ranks[rank];
    // Several hosts each have a cuda:0.
    const bool is_part = speed.shared_link >= 0 || name == "cpu";
    if (cards.empty() || cards.back().name != name || !is_part) cards.push_back({name});
    cards.back().flops += speed.flops;
  }
  return cards;
}

/// In FLOPs at the cards' nominal rates, and without what several ranks did twice.
double work_of(const RunSummary& run, Strategy strategy) {
  constexpr double kKeysAndValuesOfProducts = 0.18;
  const double repeated =
      strategy == Strategy::gather ? kKeysAndValuesOfProducts * (run.ranks_of_first_pass() - 1) : 0;
  double work = 0;
  for (int rank = 0; rank < run.ranks(); ++rank) {
    const RankSummary& own = run.by_rank[rank];
    work += (own.computing - own.multiplying * repeated / (1 + repeated)) *
            run.layout.topology.ranks[rank].flops;
  }
  return work;
}

struct Bottleneck {
  double weight = 0;
  QString name;
  const char* remedy = "";
};

Bottleneck bottleneck_of(const Verdict& time, const RunSummary& run, const ClipTimes& times) {
  // Waiting is what a user can change most cheaply, so less of it counts.
  constexpr double kNotableWait = 0.25;
  const auto [idlest, busiest] = std::ranges::minmax(run.by_rank, {}, &RankSummary::computing);
  const double waiting = time.passes - busiest.computing;
  const bool streams = run.bytes_moved() == 0 || times.notes.join(' ').contains("stream");
  return std::ranges::max(
      {Bottleneck{idlest.computing, "computing the steps",
                  "fewer steps, a faster speed or another card"},
       streams ? Bottleneck{waiting / kNotableWait, "waiting for the host",
                            "more memory on the card or a smaller video"}
               : Bottleneck{waiting / kNotableWait, "waiting for the links", "a faster slot"},
       Bottleneck{(busiest.computing - idlest.computing) / (2 * kNotableWait),
                  "waiting for the busiest rank", "cards of more equal speed"},
       Bottleneck{time.loading, "loading the weights",
                  "a faster disk, or more videos from one model,"},
       Bottleneck{time.reading, "reading the prompt", "more seeds of one prompt"},
       Bottleneck{time.decoding, "decoding", "a smaller or shorter video"}},
      {}, &Bottleneck::weight);
}

QString times_as_fast(double gain) { return predicted(QString::number(gain, 'f', 2) + "×"); }

QString span_of_ranks(int first, int end) {
  return end - first == 1 ? QString("rank %1").arg(first)
                          : QString("ranks %1 to %2").arg(first).arg(end - 1);
}

QString footnote_of(const RunSummary& run, const ClipTimes& times) {
  QStringList notes;
  if (run.splits_guidance()) {
    notes << QString(
                 "Guidance is split: the prompt runs on %1, and the negative prompt on %2. "
                 "Nothing crosses between those.")
                 .arg(span_of_ranks(0, run.ranks_of_first_pass()),
                      span_of_ranks(run.ranks_of_first_pass(), run.ranks()));
  }
  if (run.first_step() > 0) notes << QString("This is from step %1 on.").arg(run.first_step() + 1);
  for (const QString& note : times.notes) notes << note + ".";
  return notes.join(' ');
}

}  // namespace

Verdict::Verdict(const RunSummary& run, const ClipTimes& times, Strategy strategy)
    : reading(times.stages.encode_text),
      loading(times.stages.load +
              std::max(0.0, std::max(times.stages.denoise, run.seconds) - run.seconds_in_passes())),
      passes(run.seconds_in_passes()),
      decoding(times.stages.decode),
      footnote(footnote_of(run, times)) {
  const std::vector<UsedCard> cards = cards_of(run.layout);
  const double work = work_of(run, strategy);
  first_card = cards[0].name;
  seconds_alone = run.ranks() == 1
                      ? seconds()
                      : reading + loading + work / cards[0].flops + decoding * times.decoding_gain;
  const QString what = times.stages.total() > 0 ? "this clip" : "these steps";
  QString gain;
  if (run.ranks() == 1) {
    gain = QString("%1 alone took %2 for %3").arg(first_card, format_seconds(seconds()), what);
  } else if (cards.size() == 1) {
    gain = QString("These %1 ranks share %2, and make %3 %4 as fast as one would")
               .arg(QString::number(run.ranks()), first_card, what,
                    times_as_fast(seconds_alone / seconds()));
  } else if (cards.size() == 2) {
    gain = QString("With %1, %2 is made %3 as fast as on %4 alone")
               .arg(cards[1].name, times.stages.total() > 0 ? what : "each step",
                    times_as_fast(seconds_alone / seconds()), first_card);
  } else {
    double flops = 0;
    for (const UsedCard& card : cards) flops += card.flops;
    QStringList gains;
    for (const UsedCard& card : std::span(cards).subspan(1)) {
      const double more = work / (flops - card.flops) - work / flops;
      gains << times_as_fast(1 + more / seconds()) + " from " + card.name;
    }
    gain = QString("These cards make %1 %2 as fast as %3 alone (%4)")
               .arg(what, times_as_fast(seconds_alone / seconds()), first_card, gains.join(", "));
  }
  const Bottleneck bottleneck = bottleneck_of(*this, run, times);
  sentence = QString("%1; the bottleneck is %2, and %3 would help.")
                 .arg(gain, bottleneck.name, bottleneck.remedy);
}

}  // namespace sparsp::ui
