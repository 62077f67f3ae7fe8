#pragma once

#include <list>

#include "pass/clip_pass.hpp"
#include "pass/weight_stream.hpp"

namespace sparsp {

/// What one rank has measured.
struct RankTotals {
  AttentionTotals attention;  ///< Of its whole group, on the group's first rank.
  std::array<std::uint64_t, 64> tile_bytes_from{};
  std::uint64_t mask_bytes = 0;
};

/// Ranks that run the passes from `first_pass` on together.
class PassTeam {
 public:
  PassTeam(const Fabric& fabric, const PassSetup& setup, const PassOptions& options,
           const AttentionShape& shape, const std::vector<std::vector<int>>& blocks,
           const RankGroup& layout, int first_pass, int passes);
  ~PassTeam();

  /// With start_transformers(), allocates all that the steps will need.
  void prepare(int pieces, TelemetryQueue* events);
  void drop_transformers();
  void start_transformers(const LoadedWeights& weights);
  void withhold_tiles() { transport_->withhold_tiles(); }
  void begin_searching();
  void write_faults(std::span<std::string> by_rank) const;

  /// `results[rank]` receives a rank's own rows, if other processes need them.
  void predict(const PassInput& input, std::span<std::vector<float>> velocities,
               std::span<std::string> results, const std::function<void()>& check_cancelled);
  void place_remote(std::span<const std::string> results,
                    std::span<std::vector<float>> velocities) const;
  void write_totals(std::span<std::string> by_rank) const;

 private:
  struct Worker;

  void run_block(int rank, int step, int pass, int layer);

  [[nodiscard]] int passes_among(std::span<std::vector<float>> velocities) const;
  void place(int rank, std::span<const float> rows, std::span<float> whole) const;

  const PassSetup& setup_;
  int first_pass_;
  int passes_;
  TelemetryQueue* events_ = nullptr;
  Team team_;
  std::unique_ptr<Transport> transport_;
  DistributedAttention attention_;
  std::vector<std::vector<int>> tokens_;  ///< [rank][row], or -1 where a row only fills its block.
  std::vector<std::vector<int>> guests_;  ///< Likewise.
  std::vector<std::unique_ptr<Worker>> workers_;
  std::list<WeightStream> streams_;  ///< Cards that stream the same weights share one.
};

}  // namespace sparsp
