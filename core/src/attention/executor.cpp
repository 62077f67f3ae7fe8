#include "attention/executor.hpp"

#include <utility>

#include "device/profiler_range.hpp"
#include "device/tracer.hpp"
#include "support/numbers.hpp"

namespace sparsp {

using kernels::TileRole;
using Kind = Instruction::Kind;
using Part = Instruction::Part;

Executor::Executor(Device& device, Transport& transport, int rank, const AttentionShape& shape)
    : device_(device),
      transport_(transport),
      rank_(rank),
      shape_(shape),
      table_stream_(device),
      packer_{.device = device, .heads = shape.heads},
      finished_{device.make_event(), device.make_event()} {
  if (shape.format == TileFormat::int8)
    device.kernels().launch(kernels::TuneInt8{{shape.block_size, shape.head_size}});
}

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

RankTiles Executor::tiles(const RankSchedule& mine) {
  reserve_memory(mine.memory_bytes);
  RankTiles all = TileMemory(shape_, mine.counts).tiles_at(memory_.data());
  all.first_spare = mine.first_spare;
  return all;
}

void Executor::send_tables(const Schedule& schedule) {
  const RankSchedule& mine = schedule.ranks[rank_];
  const std::vector<void*> tables = table_stream_.send(
      {bytes_of(mine.query_tiles.values()), bytes_of(mine.key_tiles.values()), bytes_of(mine.tasks),
       bytes_of(mine.keys.values()), bytes_of(schedule.mask->words()), bytes_of(mine.filters),
       bytes_of(mine.merges), bytes_of(mine.merge_parts), bytes_of(mine.leaving),
       bytes_of(mine.returning), bytes_of(mine.block_lengths)});
  auto table = tables.begin();
  packer_.query_tiles = static_cast<const std::int32_t*>(*table++);
  packer_.key_tiles = static_cast<const std::int32_t*>(*table++);
  attention_.tasks = static_cast<const kernels::AttentionTask*>(*table++);
  attention_.keys = static_cast<const kernels::KeyBlock*>(*table++);
  own_mask_ = static_cast<const std::uint64_t*>(*table++);
  attention_.filters = static_cast<const std::uint64_t*>(*table++);
  attention_.key_blocks = schedule.mask->blocks();
  attention_.row_words = schedule.mask->row_words();
  merge_.tasks = static_cast<const kernels::MergeTask*>(*table++);
  merge_.parts = static_cast<const std::int32_t*>(*table++);
  leaving_ = static_cast<const kernels::OutputTile*>(*table++);
  returning_ = static_cast<const kernels::OutputTile*>(*table++);
  packer_.block_lengths = static_cast<const std::int32_t*>(*table++);
}

Rows Executor::rows_of(Part part) const {
  const RankSchedule& mine = resident_->ranks[rank_];
  const std::int64_t first = part == Part::rest ? mine.lead_blocks : 0;
  const std::int64_t end = part == Part::lead ? mine.lead_blocks : mine.counts.own_blocks;
  return {first * shape_.block_size, (end - first) * shape_.block_size};
}

void Executor::pack(const Instruction& instruction, const LayerWork& work) {
  const Kind kind = instruction.kind;
  int& packed_heads = packed_heads_[static_cast<std::size_t>(instruction.part)];
  const int first = kind == Kind::pack_values ? std::exchange(packed_heads, instruction.index) : 0;
  const std::int64_t size = shape_.head_size;
  rows_of(instruction.part).in_pieces(work.piece_rows, [&](Rows rows) {
    if (kind == Kind::pack_keys && work.keys)
      packer_.pack(TileRole::key, work.keys(rows), rows.first);
    if (kind == Kind::pack_queries && work.queries)
      packer_.pack(TileRole::query, work.queries(rows), rows.first);
    if (kind != Kind::pack_values || !work.values || first == instruction.index) return;
    packer_.pack(TileRole::value,
                 {work.values(rows, first * size, (instruction.index - first) * size)}, rows.first,
                 first);
  });
}

void Executor::pack_next_guests(const LayerWork& work) {
  const Table<Rows>& pieces = resident_->ranks[rank_].pieces;
  if (packed_pieces_ == count_of(pieces[rank_])) return;
  const int piece = packed_pieces_++;
  transport_.receive(rank_, Channel::tiles, piece);
  TilePacker packer = packer_;
  packer.moments = {};  // their homes send those
  for (int home = 0; home < count_of(resident_->ranks); ++home) {
    if (home == rank_) continue;
    pieces[home][piece].in_pieces(work.piece_rows, [&](Rows rows) {
      packer.pack(TileRole::key, work.keys(rows), rows.first);
      packer.pack(TileRole::value, {work.values(rows, 0, attention_.output.columns)}, rows.first);
    });
  }
}

kernels::SparseAttention Executor::batch_of(int launch, int first) const {
  const RankSchedule& mine = resident_->ranks[rank_];
  kernels::SparseAttention batch = attention_;
  batch.tasks += first;
  batch.task_count = mine.launch_starts[launch + 1] - first;
  if (mine.spare_tiles > 0) batch.task_count = std::min(batch.task_count, mine.spare_tiles);
  return batch;
}

void Executor::summarise(int launch, int first, Lane lane) {
  const RankSchedule& mine = resident_->ranks[rank_];
  const kernels::SparseAttention batch = batch_of(launch, first);
  if (mine.spare_tiles > 0 && batch.task_count > 0 &&
      std::exchange(summarised_task_, first) != first)
    device_.kernels(lane).launch(kernels::AttendSummaries{batch, summaries_, mine.first_spare});
}

void Executor::attend(int launch, Lane lane) {
  const std::vector<int>& starts = resident_->ranks[rank_].launch_starts;
  for (int first = starts[launch]; first < starts[launch + 1];
       first += batch_of(launch, first).task_count) {
    summarise(launch, first, lane);
    device_.kernels(lane).attend(batch_of(launch, first));
  }
}

void Executor::fetch_missed(int launch, const FromData& from_data) {
  device_.order(Lane::compute, Lane::outgoing);
  summarise(launch, resident_->ranks[rank_].launch_starts[launch], Lane::compute);
  exchanges_ = from_data.complete();
  note_wait(device_, Lane::compute);
  transport_.amend(rank_, Channel::tiles, *exchanges_);
}

void Executor::merge(const RankSchedule& mine, Part part) {
  const auto range_of = [&](int lead, int all) {
    const int first = part == Part::rest ? lead : 0;
    return std::pair(first, (part == Part::lead ? lead : all) - first);
  };
  if (const auto [first, count] = range_of(mine.lead_merges, count_of(mine.merges)); count > 0) {
    kernels::MergeTiles launch = merge_;
    launch.tasks += first;
    launch.task_count = count;
    device_.kernels().merge_tiles(launch);
  }
  if (const auto [first, count] = range_of(mine.lead_returning, count_of(mine.returning));
      count > 0)
    device_.kernels().launch(
        kernels::ConvertInt8Tiles{merge_.tiles, returning_ + first, count, merge_.output});
}

void Executor::round_results(const RankSchedule& mine, int exchange, Lane lane) {
  const int first = mine.leaving_starts[exchange];
  if (const int count = mine.leaving_starts[exchange + 1] - first; count > 0)
    device_.kernels(lane).launch(
        kernels::ConvertInt8Tiles{attention_.tiles, leaving_ + first, count});
}

// A layer's lead keeps the device busy. More would delay cancelling, and fill the driver's queues,
// where a thread waits without a deadline.
void Executor::keep_pace() {
  finished_[0].swap(finished_[1]);
  device_.record(*finished_[0], Lane::compute);
  device_.await(*finished_[1]);
  if (device_.tracer() != nullptr) device_.tracer()->collect();
}

void Executor::finish_earlier() {
  if (unfinished_) std::exchange(unfinished_, nullptr)();
}

void Executor::follow(const Instruction& instruction, const LayerWork& work,
                      const FromData& from_data) {
  const RankSchedule& mine = resident_->ranks[rank_];
  const auto [kind, index, lane, part] = instruction;
  MaskMaker* const maker = from_data.maker;
  switch (kind) {
    case Kind::pack_keys:
    case Kind::pack_values:
    case Kind::pack_queries:
      pack(instruction, work);
      break;
    case Kind::send:
      round_results(mine, index, lane);
      transport_.send(rank_, Channel::tiles, index, lane);
      break;
    case Kind::receive:
      transport_.receive(rank_, Channel::tiles, index, lane);
      break;
    case Kind::attend:
      attend(index, lane);
      break;
    case Kind::catch_up:
      device_.order(lane == Lane::compute ? Lane::second_compute : Lane::compute, lane);
      break;
    case Kind::pool:
      if (maker != nullptr) maker->pool(packer_.tiles);
      break;
    case Kind::choose_mask:
      if (maker != nullptr) maker->choose(packer_.tiles, [&] { pack_next_guests(work); });
      break;
    case Kind::fetch_missed:
      fetch_missed(index, from_data);
      break;
    case Kind::leave_link:
      work.on_link_idle();
      break;
    case Kind::merge:
      merge(mine, part);
      break;
    case Kind::finish:
      rows_of(part).in_pieces(work.piece_rows, work.finish);
      if (part == Part::lead) {
        unfinished_ = [rest = rows_of(Part::rest), most = work.piece_rows, finish = work.finish] {
          rest.in_pieces(most, finish);
        };
      }
      break;
    case Kind::finish_earlier:
      finish_earlier();
      break;
    case Kind::send_input:
      if (!has_sent_input_) transport_.send(rank_, Channel::tiles, index);
      break;
    case Kind::pack_guests:
      while (packed_pieces_ < index) pack_next_guests(work);
      break;
    case Kind::begin_next_input:
      transport_.end(rank_);
      has_sent_input_ = work.has_next_layer;
      transport_.begin(rank_, work.input, *exchanges_, Channel::tiles);
      break;
    case Kind::finish_piece:
      mine.pieces[rank_][index].in_pieces(work.piece_rows, work.finish);
      if (has_sent_input_) transport_.send(rank_, Channel::tiles, index);
      break;
  }
}

void Executor::run(const std::shared_ptr<const Schedule>& schedule, const LayerWork& work,
                   const Matrix& output, const FromData& from_data) {
  const ProfilerRange range("attention");
  const RankSchedule& mine = schedule->ranks[rank_];
  reserve_memory(mine.memory_bytes);
  if (schedule != resident_) send_tables(*schedule);
  resident_ = schedule;
  merge_.tiles = attention_.tiles = packer_.tiles = tiles(mine);
  attention_.key_tiles = memory_.data();
  attention_.mask = from_data.maker != nullptr ? from_data.maker->rows() : own_mask_;
  merge_.output = attention_.output = output;
  summaries_ = from_data.summaries;
  packer_.moments =
      from_data.maker != nullptr ? from_data.maker->own_moments() : kernels::Moments();
  packed_heads_ = {};
  packed_pieces_ = 0;
  summarised_task_ = -1;

  if (!has_sent_input_) {
    exchanges_ = {schedule, &schedule->exchanges};
    transport_.begin(rank_, schedule->gathers ? work.input : memory_.data(), *exchanges_,
                     Channel::tiles);
  }
  for (const Instruction& instruction : schedule->program) follow(instruction, work, from_data);
  if (!has_sent_input_) transport_.end(rank_);
  keep_pace();
}

}  // namespace sparsp
