#include "pass/weight_stream.hpp"

#include <omp.h>

#include <algorithm>

namespace sparsp {

/// Reached once the pinned slot holds a turn's layer.
class WeightStream::Filled final : public Event {
 public:
  Filled(WeightStream& stream, std::int64_t turn) : stream_(stream), turn_(turn) {}

  [[nodiscard]] bool wait_for(double seconds) const override {
    std::unique_lock lock(stream_.mutex_);
    if (stream_.failure_) std::rethrow_exception(stream_.failure_);
    return stream_.changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                                     [this] { return stream_.filled_ > turn_; });
  }
  [[nodiscard]] double seconds_since(const Event& /*earlier*/) const override { return 0; }

 private:
  WeightStream& stream_;
  std::int64_t turn_;
};

WeightStream::WeightStream(Team& team, std::vector<int> served,
                           std::span<const StreamedLayer> layers)
    : team_(team), served_(std::move(served)), layers_(layers), ranks_(team.size()) {
  const std::size_t bytes = std::ranges::max_element(layers, {}, &StreamedLayer::bytes)->bytes;
  team.run([&](int rank) {
    if (std::ranges::count(served_, rank) == 0) return;
    Device& device = team.device(rank);
    for (const int slot : {0, 1}) {
      ranks_[rank].slots[slot] = device.allocate(bytes);
      ranks_[rank].copied[slot] = device.make_event();
      if (rank == served_[0]) pinned_[slot] = device.allocate_pinned(bytes);
    }
  });
}

void WeightStream::start() {
  if (filler_.joinable()) return;
  filler_ = std::jthread([this](const std::stop_token& stop) {
    try {
      fill(stop);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
    }
  });
}

bool WeightStream::wait_for_slot(std::int64_t turn, const std::stop_token& stop) {
  constexpr double kCheckEverySeconds = 0.01;
  for (const int rank : served_) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return ranks_[rank].fetched >= turn - 1; })) return false;
    lock.unlock();
    team_.device(rank).make_current();
    while (!ranks_[rank].copied[turn % 2]->wait_for(kCheckEverySeconds)) {
      if (stop.stop_requested()) return false;
    }
  }
  return !stop.stop_requested();
}

void WeightStream::fill(const std::stop_token& stop) {
  // More would only take cores from the threads that keep the cards busy.
  constexpr int kMostThreads = 6;
  const int threads = std::min(omp_get_max_threads(), kMostThreads);
  for (std::int64_t turn = 0; wait_for_slot(turn, stop); ++turn) {
    omp_set_num_threads(threads);
    for (const StreamedWeight& weight : layer_at(turn).weights)
      weight.read(pinned_[turn % 2].data() + weight.offset);
    const std::scoped_lock lock(mutex_);
    ++filled_;
    changed_.notify_all();
  }
}

void WeightStream::begin_layer(int rank) {
  Rank& self = ranks_[rank];
  if (self.fetched == self.begun) fetch_next(rank);
  Device& device = team_.device(rank);
  const std::int64_t turn = self.begun++;
  device.wait(Lane::compute, *self.copied[turn % 2]);
  self.arrived[turn % 2] = {static_cast<int>(turn % layers_.size()), self.slots[turn % 2].data()};
}

void WeightStream::fetch_next(int rank) {
  Rank& self = ranks_[rank];
  Device& device = team_.device(rank);
  const std::int64_t turn = self.fetched;
  device.await(Filled(*this, turn));
  self.arrived[turn % 2] = {};
  // The lane is attention's too, so the weights take the link only when its tiles have arrived.
  device.order(Lane::compute, Lane::incoming);
  device.copy(self.slots[turn % 2].data(), pinned_[turn % 2].data(), layer_at(turn).bytes,
              Lane::incoming);
  device.record(*self.copied[turn % 2], Lane::incoming);
  const std::scoped_lock lock(mutex_);
  ++self.fetched;
  changed_.notify_all();
}

}  // namespace sparsp
