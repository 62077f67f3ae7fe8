#include "transfer/transport.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "device/tracer.hpp"

namespace sparsp {

std::uint64_t bytes_in(std::span<const Exchange> exchanges) {
  std::uint64_t bytes = 0;
  for (const Exchange& exchange : exchanges) {
    for (const Copy& copy : exchange.copies) bytes += copy.bytes;
  }
  return bytes;
}

Transport::Transport(Team& team) : team_(team), ranks_(team.size()) {
  for (Rank& rank : ranks_) {
    rank.receiving.resize(team.size());
    rank.received.fill(rank.receiving);
  }
  team.supervise(*this);
}

Transport::~Transport() { team_.forget(*this); }

void Transport::begin(int rank, std::byte* memory, std::span<const Exchange> exchanges,
                      Channel channel) {
  if (team_.size() == 1) return;
  Round& round = ranks_[rank].rounds[static_cast<std::size_t>(channel)];
  round.memory = memory;
  amend(rank, channel, exchanges);
  round.arrived.assign(exchanges.size(), nullptr);
  team_.device(rank).order(Lane::compute, Lane::incoming);
}

void Transport::amend(int rank, Channel channel, std::span<const Exchange> exchanges) {
  Round& round = ranks_[rank].rounds[static_cast<std::size_t>(channel)];
  round.exchanges = exchanges;
  round.bytes = bytes_in(exchanges);
}

void Transport::send(int rank, Channel channel, int exchange, Lane lane) {
  if (team_.size() == 1) return;
  Rank& self = ranks_[rank];
  Round& round = self.rounds[static_cast<std::size_t>(self.channel = channel)];
  Device& device = team_.device(rank);
  if (!round.exchanges[exchange].copies.empty() && (moves_tiles_ || channel != Channel::tiles)) {
    if (const Event* arrival = start(rank, round.exchanges[exchange], lane)) self.latest = arrival;
  }
  round.arrived[exchange] = self.latest;
  if (device.tracer() != nullptr) trace(rank, *device.tracer());
  self.is_receiving = false;
  self.sending = 0;
  for (int from = 0; from < team_.size(); ++from) {
    self.received[static_cast<std::size_t>(self.channel)][from] +=
        std::exchange(self.receiving[from], 0);
  }
}

void Transport::begin_receiving(int rank) {
  if (!std::exchange(ranks_[rank].is_receiving, true))
    note_wait(team_.device(rank), Lane::incoming);
}

void Transport::trace(int rank, Tracer& tracer) const {
  const Rank& self = ranks_[rank];
  const bool are_tiles = self.channel == Channel::tiles;
  if (self.sending > 0) {
    tracer.lap(Lane::outgoing, are_tiles ? Activity::send_tiles : Activity::send_mask_data,
               self.sending);
  }
  bool is_first = true;
  for (int from = 0; from < team_.size(); ++from) {
    const int peer = team_.first_rank() + from;
    if (self.receiving[from] == 0) continue;
    if (std::exchange(is_first, false)) {
      tracer.lap(Lane::incoming, are_tiles ? Activity::receive_tiles : Activity::receive_mask_data,
                 self.receiving[from], peer);
    } else {
      tracer.add_to_lap(self.receiving[from], peer);
    }
  }
}

void Transport::receive(int rank, Channel channel, int exchange, Lane lane) {
  if (team_.size() == 1) return;
  const Event* arrival = ranks_[rank].rounds[static_cast<std::size_t>(channel)].arrived[exchange];
  if (arrival == nullptr) return;
  team_.device(rank).wait(lane, *arrival);
  note_wait(team_.device(rank), lane);
}

void Transport::end(int rank) {
  if (team_.size() > 1) {
    release_sources(rank);
    note_wait(team_.device(rank), Lane::compute);
  }
  ranks_[rank].latest = nullptr;
}

std::string Transport::describe(int rank) const {
  std::string name = fmt::format("rank {}", team_.first_rank() + rank);
  const bool is_local = std::ranges::count(team_.local_ranks(), rank) > 0;
  if (!is_local || team_.device(rank).info().card < 0) return name;
  return fmt::format("{} (cuda:{})", name, team_.device(rank).info().card);
}

}  // namespace sparsp
