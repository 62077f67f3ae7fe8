#pragma once

#include <condition_variable>
#include <map>
#include <thread>

#include "models/architecture.hpp"

namespace sparsp {

/// Loads an expert while another runs, on a thread for each card, as far as the card has room. In
/// the other's last pass, each layer that is done makes more.
class NextExpert {
 public:
  using Load = std::function<std::unique_ptr<TransformerWeights>(
      int card, const std::function<void()>& before_each)>;

  struct Place {
    Device* whole = nullptr;
    TransformerWeights* running = nullptr;
    std::size_t spare_bytes = 0;
    int ranks = 0;  ///< That use `running`.
  };

  NextExpert(const std::vector<Place>& places, const Load& load);
  NextExpert(const NextExpert&) = delete;
  NextExpert& operator=(const NextExpert&) = delete;
  ~NextExpert();

  /// One rank of the card is done with that layer.
  void free_layer(int card, int layer);
  [[nodiscard]] bool has_freed();
  void while_paused(const std::function<void()>& work);
  /// Frees the running weights, and puts the new ones in their place. False if any did not load.
  bool replace(std::vector<std::unique_ptr<TransformerWeights>>& weights,
               const std::function<void()>& check_cancelled);

 private:
  struct Loader {
    Place place;
    std::size_t most_bytes = 0;     ///< Of the card, up to which another tensor may start.
    std::map<int, int> ranks_done;  ///< By layer.
    std::vector<int> to_free;
    std::unique_ptr<TransformerWeights> loaded;
    bool has_ended = false;
  };

  void run(Loader& self, const std::function<std::unique_ptr<TransformerWeights>()>& load);
  void wait_for_room(Loader& self);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Loader> loaders_;
  int working_;  ///< Threads that are not waiting for room.
  bool is_paused_ = false;
  bool is_stopped_ = false;
  bool has_freed_ = false;
  bool has_failed_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace sparsp
