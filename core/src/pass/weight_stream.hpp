#pragma once

#include <thread>

#include "transfer/team.hpp"
#include "weights/weight.hpp"

namespace sparsp {

/// Brings each layer's streamed weights to some of a team's ranks while they compute the layer
/// before.
///
/// One thread reads the mapped files into two pinned slots, once for all ranks, and each rank
/// copies from there into two slots of its own. The layers come in turns that run on from pass to
/// pass.
class WeightStream {
 public:
  /// `layers` must outlast the stream, and the team must be idle when it ends.
  WeightStream(Team& team, std::vector<int> served, std::span<const StreamedLayer> layers);
  WeightStream(const WeightStream&) = delete;
  WeightStream& operator=(const WeightStream&) = delete;
  ~WeightStream() = default;

  /// Starts to read the files, unless it has.
  void start();
  [[nodiscard]] const ArrivedLayers& arrived(int rank) const { return ranks_[rank].arrived; }

  // Every rank calls these two from its own thread, once for each layer.
  /// Lets the compute lane use the next layer's weights, as well as this one's.
  void begin_layer(int rank);
  /// Starts to replace the weights of the layer before, once the compute lane has done with them.
  void fetch_next(int rank);

 private:
  class Filled;

  struct Rank {
    std::array<Buffer, 2> slots;
    std::array<std::unique_ptr<Event>, 2> copied;
    ArrivedLayers arrived;
    std::int64_t begun = 0;
    std::int64_t fetched = 0;  ///< Changed under the mutex.
  };

  [[nodiscard]] const StreamedLayer& layer_at(std::int64_t turn) const {
    return layers_[turn % layers_.size()];
  }
  /// False if the stream ends first.
  bool wait_for_slot(std::int64_t turn, const std::stop_token& stop);
  void fill(const std::stop_token& stop);

  Team& team_;
  std::vector<int> served_;
  std::span<const StreamedLayer> layers_;
  std::vector<Rank> ranks_;
  std::array<Buffer, 2> pinned_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::int64_t filled_ = 0;
  std::exception_ptr failure_;
  std::jthread filler_;
};

}  // namespace sparsp
