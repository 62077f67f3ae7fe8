#include "device/pretended_cards.hpp"

#include <cstring>
#include <map>
#include <mutex>

#include "device/cpu_device.hpp"
#include "device/cuda_device.hpp"
#include "platform/environment.hpp"
#include "support/numbers.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

constexpr int kNoCard = -1;

thread_local int current_card = kNoCard;

/// Which card each allocation lies on.
class Owners {
 public:
  void add(const Buffer& buffer, int card) {
    const std::scoped_lock lock(mutex_);
    const auto start = reinterpret_cast<std::uintptr_t>(buffer.data());
    by_end_[start + buffer.size()] = {start, card};
  }
  void remove(const Buffer& buffer) {
    const std::scoped_lock lock(mutex_);
    by_end_.erase(reinterpret_cast<std::uintptr_t>(buffer.data()) + buffer.size());
  }
  [[nodiscard]] int card_of(const void* pointer) {
    const std::scoped_lock lock(mutex_);
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    const auto next = by_end_.upper_bound(address);
    return next != by_end_.end() && next->second.first <= address ? next->second.second : kNoCard;
  }

 private:
  std::mutex mutex_;
  std::map<std::uintptr_t, std::pair<std::uintptr_t, int>> by_end_;
};

Owners& owners() {
  static auto* const all = new Owners;  // a static pipeline may end later
  return *all;
}

struct OwnedEvent final : Event {
  OwnedEvent(std::unique_ptr<Event> own, int own_card) : real(std::move(own)), card(own_card) {}

  [[nodiscard]] bool wait_for(double seconds) const override { return real->wait_for(seconds); }
  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    const auto& other = dynamic_cast<const OwnedEvent&>(earlier);
    if (other.card != card) throw std::logic_error("events of two cards are timed together");
    return real->seconds_since(*other.real);
  }

  std::unique_ptr<Event> real;
  int card;
};

class PretendedCard final : public Device {
 public:
  PretendedCard(std::unique_ptr<Device> real, int card, const Pretence& pretence)
      : Device(info_of(*real, card, pretence)), real_(std::move(real)), pretence_(pretence) {}

  std::size_t free_bytes() override {
    make_current();
    if (!pretence_.memory_bytes) return real_->free_bytes();
    return *pretence_.memory_bytes -
           std::min(*pretence_.memory_bytes, info().context_bytes + memory_use().now);
  }
  void make_current() override {
    real_->make_current();
    current_card = info().card;
  }
  void clear(void* data, std::size_t bytes) override {
    expect_own(owners().card_of(data), "memory");
    real_->clear(data, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes, Lane lane) override {
    cross_link(std::array{Move{to, from, bytes}}, lane);
    real_->copy(to, from, bytes, lane);
  }
  void copy_all(std::span<const Move> moves, Lane lane) override {
    cross_link(moves, lane);
    real_->copy_all(moves, lane);
  }
  bool stop_batching_copies() override { return real_->stop_batching_copies(); }
  bool open_peer(const Device& other) override { return other.info().card == info().card; }
  [[nodiscard]] void* stream_of(Lane lane) const override { return real_->stream_of(lane); }
  void follow_stream(void* stream) override { real_->follow_stream(stream); }
  void lead_stream(void* stream) override { real_->lead_stream(stream); }
  std::unique_ptr<Event> make_event(Timing timing) override {
    expect_current("an event is made");
    return std::make_unique<OwnedEvent>(real_->make_event(timing), info().card);
  }
  void record(Event& event, Lane lane) override {
    const auto& owned = dynamic_cast<OwnedEvent&>(event);
    expect_own(owned.card, "an event");
    real_->record(*owned.real, lane);
  }
  void wait(Lane lane, const Event& event) override {
    real_->timeout() = timeout();
    real_->wait(lane, *dynamic_cast<const OwnedEvent&>(event).real);
  }
  void drain() noexcept override { real_->drain(); }

 private:
  struct CheckedKernels final : kernels::Kernels {
    CheckedKernels(PretendedCard& own_card, Lane own_lane) : card(own_card), lane(own_lane) {}

    void launch(const kernels::Op& op) override {
      card.expect_current("a kernel is started");
      std::visit([&](auto args) { card.expect_own_pointers(args); }, op);
      card.real_->kernels(lane).launch(op);
    }

    PretendedCard& card;
    Lane lane;
  };

  static DeviceInfo info_of(const Device& real, int card, const Pretence& pretence) {
    DeviceInfo info = real.info();
    info.name = fmt::format("pretended card {}, on {}", card, info.name);
    info.card = card;
    info.link_bytes_per_second =
        pretence.link_bytes_per_second.value_or(info.link_bytes_per_second);
    return info;
  }

  void expect_own(int owner, const char* what) const {
    if (owner != kNoCard && owner != info().card)
      throw std::logic_error(
          fmt::format("card {} is given {} of card {}", info().card, what, owner));
  }

  void expect_current(const char* what) const {
    if (current_card != info().card)
      throw std::logic_error(
          fmt::format("{} for card {} while card {} is current", what, info().card, current_card));
  }

  /// Any word that points into a card's memory counts. Padding could hold a stale one, so this
  /// needs a compiler that can clear it.
  template <typename Arguments>
  void expect_own_pointers([[maybe_unused]] Arguments& args) const {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&args);
    std::array<const void*, sizeof args / sizeof(void*) + 1> words{};
    std::memcpy(static_cast<void*>(words.data()), &args, sizeof args);
    for (const void* word : words) expect_own(owners().card_of(word), "memory");
#endif
  }

  void cross_link(std::span<const Move> moves, Lane lane) {
    double bytes = 0;
    Lane link = Lane::incoming;
    for (const Move& move : moves) {
      if (move.bytes == 0) continue;
      const int source = owners().card_of(move.from);
      const int target = owners().card_of(move.to);
      expect_own(source, "memory");
      expect_own(target, "memory");
      if (source != target) bytes += static_cast<double>(move.bytes);
      if (target == kNoCard) link = Lane::outgoing;
    }
    if (bytes > 0 && pretence_.link_bytes_per_second)
      real_->pace(lane, link, bytes / *pretence_.link_bytes_per_second);
  }

  kernels::Kernels& untraced_kernels(Lane lane) override {
    return kernels_.at(static_cast<std::size_t>(lane));
  }

  Buffer allocate_uncounted(std::size_t bytes) override {
    expect_current("memory is allocated");
    if (pretence_.memory_bytes && bytes + pretence_.taken_bytes > free_bytes())
      refuse_memory(bytes);
    const auto memory = std::make_shared<Buffer>(real_->allocate(bytes));
    owners().add(*memory, info().card);
    return {memory->data(), bytes, [held = memory](void*) mutable {
              owners().remove(*held);
              held.reset();
            }};
  }

  Buffer allocate_pinned_uncounted(std::size_t bytes) override {
    return real_->allocate_pinned(bytes);
  }

  std::unique_ptr<Device> real_;
  Pretence pretence_;
  std::array<CheckedKernels, 2> kernels_{{{*this, Lane::compute}, {*this, Lane::second_compute}}};
};

}  // namespace

std::vector<Pretence> read_pretences() {
  constexpr double kMost = 1e4;
  std::vector<Pretence> cards;
  for (const std::string& card : split(read_variable("SPARSP_PRETEND").value_or(""), ',')) {
    std::vector<double> numbers;
    for (const std::string& text : split(card, ':'))
      numbers.push_back(parse_number<double>(text).value_or(0));
    require(!numbers.empty() && numbers.size() <= 4 && numbers[0] >= 1 &&
                std::ranges::all_of(numbers, [](double one) { return one > 0 && one < kMost; }),
            "SPARSP_PRETEND has \"{}\"; a card is PROCESSORS[:GB/S[:GIB[:GIB]]], as in 64:6:24",
            card);
    Pretence& pretence = cards.emplace_back(Pretence{static_cast<int>(numbers[0])});
    if (numbers.size() > 1) pretence.link_bytes_per_second = 1e9 * numbers[1];
    if (numbers.size() > 2) pretence.memory_bytes = static_cast<std::size_t>(0x1p30 * numbers[2]);
    if (numbers.size() > 3) pretence.taken_bytes = static_cast<std::size_t>(0x1p30 * numbers[3]);
  }
  return cards;
}

Devices open_pretended(std::span<const Pretence> cards, const std::optional<Card>& real,
                       bool convolves) {
  std::vector<int> sizes;
  std::ranges::transform(cards, std::back_inserter(sizes), &Pretence::processors);
  Devices devices = real ? open_parts_of(*real, sizes, convolves) : Devices(cards.size());
  for (int card = 0; card < count_of(cards); ++card) {
    devices[card] = std::make_unique<PretendedCard>(
        real ? std::move(devices[card]) : open_cpu_threads(sizes[card]), card, cards[card]);
  }
  return devices;
}

}  // namespace sparsp
