#include "transfer/socket_transport.hpp"

#include "device/tracer.hpp"

namespace sparsp {
namespace {

class SocketTransport final : public Transport {
 public:
  SocketTransport(Team& team, Cluster& cluster) : Transport(team), cluster_(cluster) {}

 private:
  const Event* start(int rank, const Exchange& exchange, Lane /*lane*/) override {
    const int first = team().first_rank();
    char* own = reinterpret_cast<char*>(memory(rank));
    std::map<int, std::string> outgoing;
    for (const Copy& copy : exchange.copies) {
      if (copy.to == rank) outgoing.try_emplace(first + copy.from);
      if (copy.from != rank) continue;
      outgoing[first + copy.to].append(own + copy.source, copy.bytes);
      count_sent(rank, copy.bytes);
    }
    note_wait(team().device(rank), Lane::outgoing);
    begin_receiving(rank);
    const std::map<int, std::string> incoming = cluster_.trade({outgoing.begin(), outgoing.end()});
    std::map<int, std::size_t> used;
    for (const Copy& copy : exchange.copies) {
      if (copy.to != rank) continue;
      used[copy.from] +=
          incoming.at(first + copy.from).copy(own + copy.destination, copy.bytes, used[copy.from]);
      count_received(rank, copy.from, copy.bytes);
    }
    note_wait(team().device(rank), Lane::compute);
    return nullptr;
  }

  void release_sources(int /*rank*/) override {}

  Cluster& cluster_;
};

}  // namespace

std::unique_ptr<Transport> make_socket_transport(Team& team, Cluster& cluster) {
  return std::make_unique<SocketTransport>(team, cluster);
}

}  // namespace sparsp
