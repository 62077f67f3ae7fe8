#include <numeric>
#include <utility>

#include "attention/mask_maker.hpp"
#include "attention/schedule_builder.hpp"
#include "plan/cost.hpp"

// A rank takes a piece of its tokens through attention and the rest of the layer, and sends it off
// as the next layer's input while it works on the next piece. So the link has nearly the whole
// layer's time.

namespace sparsp {
namespace {

using Kind = Instruction::Kind;

void add_gather_tasks(ScheduleBuilder& builder, int rank, int pieces) {
  const std::vector<int>& own = builder.blocks[rank];
  ScheduleBuilder::Launches launches(pieces);
  for (int head = 0; head < builder.shape.heads && !own.empty(); ++head) {
    for (int block = 0; block < builder.mask.blocks(); ++block)
      builder.key_tiles[rank][head][block] = builder.allocate(rank, 2);
    for (int piece = 0; piece < pieces; ++piece) {
      for (int i = count_of(own) * piece / pieces; i < count_of(own) * (piece + 1) / pieces; ++i) {
        builder.query_tiles[rank][head][own[i]] = builder.allocate(rank, 1);
        launches[piece].emplace_back(builder.task_for(rank, head, own[i])).output_block = i;
      }
    }
  }
  builder.add_launches(rank, launches);
}

/// As RankSchedule::pieces.
Table<Rows> pieces_on(const ScheduleBuilder& builder, int rank, int pieces) {
  const std::int64_t size = builder.shape.block_size;
  Table<Rows> rows(builder.plan.ranks, pieces);
  std::int64_t guests_end = std::ssize(builder.blocks[rank]);
  for (int home = 0; home < builder.plan.ranks && guests_end > 0; ++home) {
    const std::int64_t count = std::ssize(builder.blocks[home]);
    const std::int64_t first = home == rank ? 0 : std::exchange(guests_end, guests_end + count);
    for (int piece = 0; piece < pieces; ++piece) {
      const std::int64_t before = count * piece / pieces;
      rows[home][piece] = {(first + before) * size, (count * (piece + 1) / pieces - before) * size};
    }
  }
  return rows;
}

void add_input_copies(ScheduleBuilder& builder, int from, int to, int piece) {
  const Rows source = builder.rank_schedule(from).pieces[from][piece];
  const Rows place = builder.rank_schedule(to).pieces[from][piece];
  const auto add = [&](std::size_t start, std::size_t row_bytes) {
    builder.add_bytes(piece, {from, to, start + source.first * row_bytes,
                              start + place.first * row_bytes, place.count * row_bytes});
  };
  const std::size_t row_bytes = input_row_bytes(builder.shape);
  add(0, row_bytes);
  if (builder.shape.format == TileFormat::int8)
    add(row_bytes * builder.mask.blocks() * builder.shape.block_size, sizeof(float));
}

}  // namespace

std::vector<int> guest_blocks(const std::vector<int>& home, int rank) {
  std::vector<int> blocks(home.size());
  std::iota(blocks.begin(), blocks.end(), 0);
  if (std::erase_if(blocks, [&](int block) { return home[block] == rank; }) == 0) return {};
  std::ranges::stable_sort(blocks, {}, [&](int block) { return home[block]; });
  return blocks;
}

void build_gather(ScheduleBuilder& builder, bool link_has_time) {
  const int ranks = builder.plan.ranks;
  const int pieces = gather_pieces(builder.plan, link_has_time);
  for (int rank = 0; rank < ranks; ++rank) {
    add_gather_tasks(builder, rank, pieces);
    builder.rank_schedule(rank).pieces = pieces_on(builder, rank, pieces);
    builder.guests[rank] = guest_blocks(builder.plan.home, rank);
  }
  for (int piece = 0; piece < pieces; ++piece) {
    for (int pair = 0; pair < ranks * ranks; ++pair) {
      if (pair / ranks != pair % ranks)
        add_input_copies(builder, pair / ranks, pair % ranks, piece);
    }
    builder.emit(Kind::send_input, piece);
  }
  builder.emit_packing();
  builder.emit(Kind::pack_guests, link_has_time ? pieces - MaskMaker::kMostWaits : pieces);
  builder.emit(Kind::choose_mask);
  builder.emit(Kind::pack_guests, pieces);
  builder.emit(Kind::leave_link);
  builder.emit(Kind::begin_next_input);
  for (int piece = 0; piece < pieces; ++piece) {
    builder.emit(Kind::attend, piece);
    builder.emit(Kind::finish_piece, piece);
  }
}

}  // namespace sparsp
