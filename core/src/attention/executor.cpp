#include "attention/executor.hpp"

#include <utility>

#include "device/profiler_range.hpp"
#include "device/tracer.hpp"
#include "support/numbers.hpp"

namespace sparsp {

Executor::Executor(Device& device, Transport& transport, int rank, const AttentionShape& shape)
    : device_(device),
      transport_(transport),
      rank_(rank),
      shape_(shape),
      table_stream_(device),
      finished_{device.make_event(), device.make_event()} {}

void Executor::reserve_tables(std::size_t bytes) {
  table_stream_.reserve(bytes);
  resident_.reset();
}

void Executor::reserve_memory(std::size_t bytes) {
  if (memory_.size() >= bytes) return;
  device_.synchronize();
  memory_ = {};
  memory_ = device_.allocate(bytes);
}

kernels::TileArray Executor::tiles(int count) {
  reserve_memory(memory_for_tiles(count, shape_));
  kernels::TileArray array{memory_.data(), shape_.element_bytes == 4 ? DType::f32 : DType::bf16,
                           shape_.block_size, shape_.head_size};
  array.log_sums = reinterpret_cast<float*>(memory_.data() + count * array.tile_bytes());
  return array;
}

void Executor::send_tables(const Schedule& schedule) {
  const RankSchedule& mine = schedule.ranks[rank_];
  const std::vector<void*> tables = table_stream_.send(
      {bytes_of(mine.query_tiles.values()), bytes_of(mine.key_tiles.values()), bytes_of(mine.tasks),
       bytes_of(mine.keys.values()), bytes_of(schedule.mask->words()), bytes_of(mine.filters),
       bytes_of(mine.merges), bytes_of(mine.merge_parts), bytes_of(mine.conversions)});
  auto table = tables.begin();
  query_tiles_ = *table++;
  key_tiles_ = static_cast<const std::int32_t*>(*table++);
  attention_.tasks = static_cast<const kernels::AttentionTask*>(*table++);
  attention_.keys = static_cast<const kernels::KeyBlock*>(*table++);
  attention_.mask = static_cast<const std::uint64_t*>(*table++);
  attention_.filters = static_cast<const std::uint64_t*>(*table++);
  attention_.key_blocks = schedule.mask->blocks();
  attention_.row_words = schedule.mask->row_words();
  merge_.tasks = static_cast<const kernels::MergeTask*>(*table++);
  merge_.parts = static_cast<const std::int32_t*>(*table++);
  merge_.task_count = count_of(mine.merges);
  conversions_ = static_cast<const std::int32_t*>(*table++);
}

void Executor::pack_values(const Projections& projections, int first_head, int end_head) {
  if (first_head == end_head) return;
  const std::int64_t size = shape_.head_size;
  device_.kernels().pack_tiles(
      {.input = projections.values(first_head * size, (end_head - first_head) * size),
       .tiles = attention_.tiles,
       .destinations = key_tiles_ + first_head,
       .destination_offset = 1,
       .destination_stride = shape_.heads});
}

void Executor::convert(const RankSchedule& mine, const Instruction& transfer) {
  if (mine.conversions.empty()) return;
  const bool restores = transfer.kind == Instruction::Kind::receive;
  const int* range = &mine.conversion_starts[2 * transfer.index + (restores ? 1 : 0)];
  if (range[0] == range[1]) return;
  device_.kernels(transfer.lane)
      .convert_tiles({attention_.tiles, memory_.data() + memory_for_tiles(mine.tile_count, shape_),
                      conversions_ + range[0], range[1] - range[0], restores});
}

// A layer's lead keeps the device busy. More would delay cancelling, and fill the driver's queues,
// where a thread waits without a deadline.
void Executor::keep_pace() {
  finished_[0].swap(finished_[1]);
  device_.record(*finished_[0], Lane::compute);
  device_.await(*finished_[1]);
  if (device_.tracer() != nullptr) device_.tracer()->collect();
}

void Executor::run(const std::shared_ptr<const Schedule>& schedule, const Projections& projections,
                   const Matrix& output) {
  const ProfilerRange range("attention");
  const RankSchedule& mine = schedule->ranks[rank_];
  reserve_memory(mine.memory_bytes);
  if (schedule != resident_) send_tables(*schedule);
  resident_ = schedule;
  const kernels::TileArray array = merge_.tiles = attention_.tiles = tiles(mine.tile_count);
  attention_.key_tiles = array.data;
  merge_.output = attention_.output = output;

  transport_.begin(rank_, memory_.data(), schedule->exchanges, Cargo::tiles);
  int packed_heads = 0;
  for (const Instruction& instruction : schedule->program) {
    const auto [kind, index, lane] = instruction;
    switch (kind) {
      case Instruction::Kind::pack_keys:
        if (projections.keys) projections.keys().pack(device_, array, key_tiles_);
        break;
      case Instruction::Kind::pack_values:
        pack_values(projections, std::exchange(packed_heads, index), index);
        break;
      case Instruction::Kind::pack_queries:
        if (projections.queries) projections.queries().pack(device_, array, query_tiles_);
        break;
      case Instruction::Kind::send:
        convert(mine, instruction);
        transport_.send(rank_, index, lane);
        break;
      case Instruction::Kind::receive:
        transport_.receive(rank_, index, lane);
        convert(mine, instruction);
        break;
      case Instruction::Kind::attend: {
        kernels::SparseAttention launch = attention_;
        launch.tasks += mine.launch_starts[index];
        launch.task_count = mine.launch_starts[index + 1] - mine.launch_starts[index];
        if (launch.task_count > 0) device_.kernels(lane).attend(launch);
        break;
      }
      case Instruction::Kind::catch_up:
        device_.order(lane == Lane::compute ? Lane::second_compute : Lane::compute, lane);
        break;
    }
  }
  if (merge_.task_count > 0) device_.kernels().merge_tiles(merge_);
  transport_.end(rank_);
  keep_pace();
}

}  // namespace sparsp
