#include "pipeline/batch.hpp"

#include <future>
#include <list>
#include <ranges>

#include "kernels/no_room.hpp"
#include "pipeline/clip_run.hpp"
#include "sparsp/errors.hpp"

namespace sparsp {
namespace {

using BatchItems = std::vector<const BatchItem*>;

/// Takes videos through each stage together, so that weights are loaded once for all of them.
class ClipGroup {
 public:
  ClipGroup(const Generator& generator, Worker& worker, std::atomic<bool>& is_cancelled)
      : generator_(generator), worker_(worker), is_cancelled_(is_cancelled) {}

  void make(std::span<const BatchItem* const> items) {
    for (const BatchItem* item : items) begin(*item);
    // The first video comes last here, so that the second expert loads while it runs.
    for (Clip& clip : clips_ | std::views::drop(1))
      attempt(clip, [](ClipRun& run) { run.denoise_with_first_expert(); });
    for (auto clip = clips_.begin(); clip != clips_.end(); ++clip) {
      attempt(*clip, [](ClipRun& run) { run.denoise(); });
      await_decoding();
      const std::unique_ptr<ClipRun>& run = clip->run;
      // Where the VAE needs the transformer's room, all steps come first.
      if (!run || !run->keeps_weights()) continue;
      const auto next = std::next(clip);
      if (next != clips_.end() && next->run && next->run->can_denoise_beside(*run)) {
        decode_meanwhile(*clip);
      } else {
        decode(*clip);
      }
    }
    for (Clip& clip : clips_) decode(clip);
  }

 private:
  struct Clip {
    const BatchItem* item = nullptr;
    std::unique_ptr<ClipRun> run;  ///< Null once it has ended.
  };

  /// False if the item has failed, and has been told.
  bool attempt(const BatchItem& item, const std::function<void()>& work) {
    if (is_cancelled_) throw Cancelled();
    try {
      work();
      return true;
    } catch (const Cancelled&) {
      is_cancelled_ = true;
      throw;
    } catch (const std::exception&) {
      if (item.on_end) item.on_end({}, std::current_exception());
      return false;
    }
  }

  void attempt(Clip& clip, const std::function<void(ClipRun&)>& stage) {
    if (clip.run && !attempt(*clip.item, [&] { stage(*clip.run); })) clip.run.reset();
  }

  void begin(const BatchItem& item) {
    attempt(item, [&] {
      auto run = std::make_unique<ClipRun>(generator_, worker_, item.request, item.callbacks,
                                           clips_.empty() ? nullptr : clips_.back().run.get(),
                                           [this] { await_decoding(); });
      run->encode();
      clips_.push_back({&item, std::move(run)});
    });
  }

  static void end(Clip& clip, const Report& report) {
    clip.run.reset();
    if (clip.item->on_end) clip.item->on_end(report, nullptr);
  }

  void decode(Clip& clip) {
    Report report;
    attempt(clip, [&](ClipRun& run) { report = run.decode(); });
    if (clip.run) end(clip, report);
  }

  void decode_meanwhile(Clip& clip) {
    decoding_ = std::async(std::launch::async, [this, &clip] {
      generator_.devices.wholes()[worker_.cards[0]]->make_current();
      std::optional<Report> report;
      attempt(clip, [&](ClipRun& run) {
        try {
          report = run.decode_as_planned();
        } catch (const kernels::NoRoom&) {  // NOLINT(bugprone-empty-catch): it goes on at the end
        }
      });
      if (report) end(clip, *report);
    });
  }

  void await_decoding() {
    if (decoding_.valid()) decoding_.get();
  }

  const Generator& generator_;
  Worker& worker_;
  std::atomic<bool>& is_cancelled_;
  std::list<Clip> clips_;
  std::future<void> decoding_;
};

void make_on(const Generator& generator, Worker& worker, std::span<const BatchItem* const> items,
             std::atomic<bool>& is_cancelled) {
  // More would save little loading, and keep the first video waiting.
  constexpr std::size_t kLargestGroup = 8;
  generator.devices.wholes()[worker.cards[0]]->make_current();
  for (std::size_t first = 0; first < items.size(); first += kLargestGroup)
    ClipGroup(generator, worker, is_cancelled)
        .make(items.subspan(first, std::min(kLargestGroup, items.size() - first)));
}

/// Nothing where it does not fit.
std::optional<FittedRun> fit_on(const Generator& generator, const Worker& worker,
                                const ResolvedRequest& largest) {
  try {
    return generator.planner(worker).fit(largest, true, false);
  } catch (const InvalidArgument&) {
    return std::nullopt;
  }
}

/// It stands for all of them in the choice of cards.
std::optional<ResolvedRequest> largest_of(const Generator& generator, const BatchItems& items) {
  std::optional<ResolvedRequest> largest;
  for (const BatchItem* item : items) {
    try {
      const ResolvedRequest one(*generator.model().files, item->request);
      if (!largest || volume_of(one.shape.grid) > volume_of(largest->shape.grid)) largest = one;
    } catch (const InvalidArgument&) {  // NOLINT(bugprone-empty-catch): it is told in its turn
    }
  }
  return largest;
}

double seconds_for(std::size_t clips, const std::optional<FittedRun>& run) {
  if (!run) return INFINITY;
  const ClipTime& time = run->time;
  return time.encoding + time.loading + time.changing_experts +
         static_cast<double>(clips) * (time.computing + time.waiting_for_links + time.decoding);
}

/// [card]: its videos. Empty unless that is predicted to beat splitting each one.
std::vector<BatchItems> deal_to_cards(const Generator& generator, const BatchItems& items) {
  if (!generator.may_leave_cards_out || generator.each_card.size() < 2 || items.size() < 2)
    return {};
  const std::optional<ResolvedRequest> largest = largest_of(generator, items);
  if (!largest) return {};
  std::vector<std::optional<FittedRun>> alone;
  std::uint64_t host_bytes = 0;
  for (const Worker& worker : generator.each_card) {
    std::optional<FittedRun>& run = alone.emplace_back(fit_on(generator, worker, *largest));
    if (!run) continue;
    // Each card that streams keeps weights of its own on the host.
    host_bytes += run->plan.host_bytes;
    if (run->steps.streaming.is_from_disk || run->decoding.is_blended ||
        host_bytes > run->plan.host_limit_bytes)
      run.reset();
  }
  std::vector<BatchItems> hands(alone.size());
  double seconds = 0;
  for (const BatchItem* item : items) {
    const auto end_on = [&](int card) { return seconds_for(hands[card].size() + 1, alone[card]); };
    const int card = std::ranges::min(generator.all_cards(), {}, end_on);
    seconds = end_on(card);
    hands[card].push_back(item);
  }
  if (seconds >= seconds_for(items.size(), fit_on(generator, generator.together, *largest)))
    return {};
  return hands;
}

void make_in_one_precision(Generator& generator, const BatchItems& items) {
  std::atomic<bool> is_cancelled = false;
  const std::vector<BatchItems> hands = deal_to_cards(generator, items);
  if (hands.empty()) {
    for (Worker& worker : generator.each_card) worker.drop_weights();
    make_on(generator, generator.together, items, is_cancelled);
    return;
  }
  generator.together.drop_weights();
  for (const Worker& worker : generator.each_card)
    std::ignore = generator.fabric_among(worker.cards);  // before the threads look
  std::vector<std::future<void>> working;
  for (std::size_t card = 0; card < hands.size(); ++card) {
    if (hands[card].empty()) continue;
    working.push_back(std::async(std::launch::async, [&, card] {
      make_on(generator, generator.each_card[card], hands[card], is_cancelled);
    }));
  }
  for (std::future<void>& one : working) one.get();
}

}  // namespace

void generate_batch(Generator& generator, std::span<const BatchItem> batch) {
  std::map<bool, BatchItems> by_precision;
  for (const BatchItem& item : batch) {
    try {
      const bool is_int8 = generator.takes_int8(item.request);
      by_precision[is_int8].push_back(&item);
    } catch (const InvalidArgument&) {
      if (item.on_end) item.on_end({}, std::current_exception());
    }
  }
  for (const auto& [is_int8, items] : by_precision) {
    generator.arithmetic.is_int8 = is_int8;
    make_in_one_precision(generator, items);
  }
}

}  // namespace sparsp
