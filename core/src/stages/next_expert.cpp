#include "stages/next_expert.hpp"

#include <utility>

#include "sparsp/errors.hpp"
#include "support/numbers.hpp"

namespace sparsp {

NextExpert::NextExpert(const std::vector<Place>& places, const Load& load)
    : loaders_(places.size()), working_(count_of(places)) {
  for (int card = 0; card < count_of(places); ++card) {
    Loader& self = loaders_[card];
    self.place = places[card];
    // A tensor on its way takes more than it keeps: about a layer at most, of 30 or more.
    const std::size_t held = self.place.whole->memory_use().now;
    self.most_bytes = held + self.place.spare_bytes - held / 32;
    threads_.emplace_back([this, &self, card, load] {
      run(self, [&] { return load(card, [&] { wait_for_room(self); }); });
    });
  }
}

NextExpert::~NextExpert() {
  const std::scoped_lock lock(mutex_);
  is_stopped_ = true;
  changed_.notify_all();
}

// A failure shows again when the expert is loaded in the usual way.
void NextExpert::run(Loader& self,
                     const std::function<std::unique_ptr<TransformerWeights>()>& load) {
  std::unique_ptr<TransformerWeights> loaded;
  bool has_failed = false;
  try {
    self.place.whole->make_current();
    if (self.place.running != nullptr) wait_for_room(self);
    loaded = load();
  } catch (const std::exception&) {
    self.place.whole->drain();
    has_failed = true;
  }
  const std::scoped_lock lock(mutex_);
  self.loaded = std::move(loaded);
  self.has_ended = true;
  has_failed_ = has_failed_ || has_failed;
  --working_;
  changed_.notify_all();
}

void NextExpert::wait_for_room(Loader& self) {
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return self.place.whole->memory_use().now <= self.most_bytes; };
  while (!is_stopped_ && (is_paused_ || !has_room())) {
    --working_;
    changed_.notify_all();
    changed_.wait(lock, [&] {
      return is_stopped_ || (!is_paused_ && (has_room() || !self.to_free.empty()));
    });
    ++working_;
    // Here, since freeing waits for the card, which a rank's thread must not.
    const std::vector<int> layers = std::exchange(self.to_free, {});
    lock.unlock();
    for (const int layer : layers) self.place.running->free_layer(layer);
    lock.lock();
  }
  if (is_stopped_) throw Cancelled();
}

void NextExpert::free_layer(int card, int layer) {
  const std::scoped_lock lock(mutex_);
  Loader& self = loaders_[card];
  if (++self.ranks_done[layer] < self.place.ranks) return;
  self.to_free.push_back(layer);
  has_freed_ = true;
  changed_.notify_all();
}

bool NextExpert::has_freed() {
  const std::scoped_lock lock(mutex_);
  return has_freed_;
}

void NextExpert::while_paused(const std::function<void()>& work) {
  std::unique_lock lock(mutex_);
  is_paused_ = true;
  changed_.wait(lock, [this] { return working_ == 0; });
  is_paused_ = false;
  changed_.notify_all();
  work();  // under the lock, which holds the threads
}

bool NextExpert::replace(std::vector<std::unique_ptr<TransformerWeights>>& weights,
                         const std::function<void()>& check_cancelled) {
  while_paused([&] {
    for (auto& running : weights) running.reset();
    for (Loader& loader : loaders_) {
      loader.to_free.clear();
      loader.most_bytes = SIZE_MAX;
    }
  });
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, std::chrono::milliseconds(20),
                            [this] { return std::ranges::all_of(loaders_, &Loader::has_ended); }))
    check_cancelled();
  for (std::size_t card = 0; card < weights.size(); ++card)
    weights[card] = std::move(loaders_[card].loaded);
  return !has_failed_;
}

}  // namespace sparsp
