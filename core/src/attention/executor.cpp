#include "attention/executor.hpp"

#include "support/numbers.hpp"

namespace sparsp {

Executor::Executor(Device& device, Transport& transport, int rank,
                   const kernels::TileArray& tile_shape)
    : device_(device),
      transport_(transport),
      rank_(rank),
      tile_shape_(tile_shape),
      table_stream_(device) {}

kernels::TileArray Executor::tiles(int count) {
  const std::size_t tile_bytes = count * tile_shape_.tile_bytes();
  const std::size_t bytes = tile_bytes + sizeof(float) * count * tile_shape_.block_size;
  if (memory_.size() < bytes) {
    // Needs that have changed once will change again.
    const std::size_t spare = memory_.size() > 0 ? bytes / 8 : 0;
    device_.synchronize();
    memory_ = {};
    memory_ = device_.allocate(bytes + spare);
  }
  kernels::TileArray array = tile_shape_;
  array.data = memory_.data();
  array.log_sums = reinterpret_cast<float*>(memory_.data() + tile_bytes);
  return array;
}

void Executor::send_tables(const Schedule& schedule) {
  const RankSchedule& mine = schedule.ranks[rank_];
  const std::vector<void*> tables = table_stream_.send(
      {bytes_of(mine.query_tiles.values()), bytes_of(mine.key_tiles.values()), bytes_of(mine.tasks),
       bytes_of(mine.keys.values()), bytes_of(schedule.mask->words()), bytes_of(mine.filters),
       bytes_of(mine.merges), bytes_of(mine.merge_parts)});
  auto table = tables.begin();
  query_tiles_ = *table++;
  key_tiles_ = *table++;
  attention_.tasks = static_cast<const kernels::AttentionTask*>(*table++);
  attention_.keys = static_cast<const kernels::KeyBlock*>(*table++);
  attention_.mask = static_cast<const std::uint64_t*>(*table++);
  attention_.filters = static_cast<const std::uint64_t*>(*table++);
  attention_.key_blocks = schedule.mask->blocks();
  attention_.row_words = schedule.mask->row_words();
  merge_.tasks = static_cast<const kernels::MergeTask*>(*table++);
  merge_.parts = static_cast<const std::int32_t*>(*table++);
  merge_.task_count = count_of(mine.merges);
}

void Executor::run(const std::shared_ptr<const Schedule>& schedule, const Projections& projections,
                   const Matrix& output) {
  const RankSchedule& mine = schedule->ranks[rank_];
  if (schedule != resident_) send_tables(*schedule);
  resident_ = schedule;
  const kernels::TileArray array = merge_.tiles = attention_.tiles = tiles(mine.tile_count);
  attention_.key_tiles = array.data;
  merge_.output = attention_.output = output;

  transport_.begin(rank_, memory_.data(), schedule->exchanges, Cargo::tiles);
  for (const auto& [kind, index] : schedule->program) {
    switch (kind) {
      case Instruction::Kind::pack_keys:
        if (projections.keys) projections.keys().pack(device_, array, key_tiles_);
        projections.values().pack(device_, array, key_tiles_, 1);
        break;
      case Instruction::Kind::pack_queries:
        if (projections.queries) projections.queries().pack(device_, array, query_tiles_);
        break;
      case Instruction::Kind::send:
        transport_.send(rank_, index);
        break;
      case Instruction::Kind::receive:
        transport_.receive(rank_, index);
        break;
      case Instruction::Kind::attend: {
        kernels::SparseAttention launch = attention_;
        launch.tasks += mine.launch_starts[index];
        launch.task_count = mine.launch_starts[index + 1] - mine.launch_starts[index];
        device_.kernels().attend(launch);
        break;
      }
    }
  }
  device_.kernels().merge_tiles(merge_);
  transport_.end(rank_);
}

}  // namespace sparsp
