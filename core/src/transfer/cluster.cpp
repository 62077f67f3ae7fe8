#include "transfer/cluster.hpp"

#include <fmt/format.h>

#include <list>
#include <set>
#include <thread>

#include "support/bytes.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

// A message is its length in 8 bytes, and then its text. The length's top bit marks a farewell.

namespace sparsp {
namespace {

using Length = std::uint64_t;
constexpr Length kFarewell = Length{1} << 63U;
constexpr int kPollMilliseconds = 5;

/// The caller's terms follow it.
struct Greeting {
  static constexpr std::uint32_t kMark = 0x53505332;  // changes with the messages' layout

  std::uint32_t mark = kMark;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::int32_t port = 0;
};

constexpr Length kLongestGreeting = 1 << 16;
constexpr char kRefusal = '!';

std::string text_of_terms(const Cluster::Terms& terms) {
  std::string text;
  for (const auto& [name, value] : terms) text += fmt::format("{}={}\n", name, value);
  return text;
}

/// Empty if there is none.
std::string describe_difference(std::string_view ours, std::string_view theirs, int our_rank,
                                int their_rank) {
  if (ours == theirs) return {};
  const std::vector<std::string> first = split(ours, '\n');
  const std::vector<std::string> second = split(theirs, '\n');
  std::set<std::string> names;
  for (const auto& [lines, others] : {std::pair(&first, &second), {&second, &first}}) {
    for (const std::string& line : *lines) {
      if (std::ranges::count(*others, line) == 0) names.insert(line.substr(0, line.find('=')));
    }
  }
  return fmt::format(
      "rank {} differs from rank {} in its {}; give every process the same command and files, or "
      "add --transport staged to keep them apart",
      their_rank, our_rank, fmt::join(names, ", "));
}

bool is_loopback(std::string_view address) { return address.starts_with("127."); }

/// Debian resolves a host's own name to a loopback address, which other hosts cannot reach.
/// `localhost` can mean no other host.
std::string listening_address(const Launch& launch, const std::string& address) {
  const bool is_named =
      launch.host != "localhost" && Socket::address_of(launch.host) != launch.host;
  return launch.spans_hosts && is_named && is_loopback(address) ? "0.0.0.0" : address;
}

}  // namespace

void Cluster::Peer::post(std::string_view message, bool is_farewell) {
  outbox.append(raw_bytes_of(Length{message.size() | (is_farewell ? kFarewell : 0)}))
      .append(message);
}

void Cluster::Peer::pump() {
  if (!socket.is_set() || !is_open) return;
  if (!outbox.empty()) sent += socket.send_some(std::string_view(outbox).substr(sent));
  is_open = socket.receive_some(inbox);
  if (sent == outbox.size() || !is_open) {
    outbox.clear();
    sent = 0;
  }
}

bool Cluster::Peer::has_message() const {
  return inbox.size() >= sizeof(Length) && inbox.size() - sizeof(Length) >= value_in<Length>(inbox);
}

std::string Cluster::Peer::take_message() {
  std::string message = inbox.substr(sizeof(Length), value_in<Length>(inbox));
  inbox.erase(0, sizeof(Length) + message.size());
  return message;
}

Cluster::Cluster(Launch launch, Terms terms, double deadline_seconds)
    : launch_(std::move(launch)),
      terms_(std::move(terms)),
      deadline_seconds_(deadline_seconds),
      peers_(launch_.size) {
  launch_.rank == 0 ? join_as_first() : join_as_other();
}

void Cluster::join_as_first() {
  const std::string address = listening_address(launch_, Socket::address_of(launch_.host));
  const std::vector<int> ports = admit(Socket::listen(address, launch_.port));
  std::string directory;
  for (int rank = 0; rank < launch_.size; ++rank) {
    directory += fmt::format("{} {} ", peers_[rank].socket.peer_host(), ports[rank]);
  }
  gather(directory);
}

void Cluster::join_as_other() {
  peers_[0].socket = connect_to(0, launch_.host, launch_.port);
  const Socket listener =
      Socket::listen(listening_address(launch_, peers_[0].socket.own_host()), 0);
  greet(0, listener.port());
  const std::string reply = receive_from(0, 1);
  if (reply.starts_with(kRefusal)) reject("{}", reply.substr(1));
  const std::vector<std::string> directory = split(reply, ' ');
  for (int rank = 1; rank < launch_.rank; ++rank) {
    const std::string& address = directory.at(2 * std::size_t(rank));
    const bool is_beside_the_first = launch_.spans_hosts && is_loopback(address);
    peers_[rank].socket = connect_to(rank, is_beside_the_first ? launch_.host : address,
                                     std::stoi(directory.at(2 * rank + 1)));
    greet(rank, 0);
  }
  admit(listener);
  peers_[0].post({});  // ends the gather of rank 0
  peers_[0].pump();
}

Socket Cluster::connect_to(int rank, const std::string& host, int port) const {
  for (const Stopwatch waited; waited.seconds() < deadline_seconds_;) {
    if (const std::optional<Socket> socket = Socket::connect(host, port)) return *socket;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  throw std::runtime_error(fmt::format(
      "rank {} could not reach rank {} at {} port {} in {:g} s; check MASTER_ADDR and the firewall",
      launch_.rank, rank, host, port, deadline_seconds_));
}

void Cluster::greet(int rank, int port) {
  const Greeting greeting{.rank = launch_.rank, .size = launch_.size, .port = port};
  peers_[rank].post(std::string(raw_bytes_of(greeting)) + text_of_terms(terms_));
  peers_[rank].pump();
}

bool Cluster::answer(Peer& caller, std::vector<int>& ports) {
  caller.pump();
  if (caller.inbox.size() >= sizeof(Length) && value_in<Length>(caller.inbox) > kLongestGreeting)
    return true;
  if (!caller.has_message()) return !caller.is_open;
  const std::string message = caller.take_message();
  if (message.size() < sizeof(Greeting)) return true;
  const auto greeting = value_in<Greeting>(message);
  if (greeting.mark != Greeting::kMark) return true;
  std::string reason = describe_difference(text_of_terms(terms_), message.substr(sizeof(Greeting)),
                                           launch_.rank, greeting.rank);
  if (greeting.size != launch_.size || greeting.rank <= launch_.rank ||
      greeting.rank >= launch_.size || peers_[greeting.rank].socket.is_set())
    reason = fmt::format("rank {} of {} called another job; give each job its own MASTER_PORT",
                         greeting.rank, greeting.size);
  if (reason.empty()) {
    ports[greeting.rank] = greeting.port;
    peers_[greeting.rank] = std::move(caller);
  } else {
    caller.post(kRefusal + (refusal_ = reason));
    caller.pump();
  }
  return true;
}

std::vector<int> Cluster::admit(const Socket& listener) {
  std::vector<int> ports(launch_.size);
  std::list<Peer> callers;
  const Stopwatch waited;
  for (int rank = launch_.rank + 1; rank < launch_.size; ++rank) {
    while (!peers_[rank].socket.is_set()) {
      if (waited.seconds() > deadline_seconds_) {
        const std::string wait =
            fmt::format("rank {} waited {:g} s for rank {} to join at {}", launch_.rank,
                        deadline_seconds_, rank, listener.own_host());
        require(refusal_.empty(), "{}, and turned a process away: {}", wait, refusal_);
        throw std::runtime_error(
            wait + "; check the firewall, and that MASTER_ADDR is an address that all hosts reach");
      }
      wait_for_traffic(listener);
      check();
      while (const std::optional<Socket> socket = listener.accept()) callers.push_back({*socket});
      callers.remove_if([&](Peer& caller) { return answer(caller, ports); });
    }
  }
  return ports;
}

void Cluster::wait_for_traffic(const Socket& also_for) {
  std::vector reading{also_for};
  std::vector<Socket> writing;
  for (const Peer& peer : peers_) {
    if (peer.is_open) reading.push_back(peer.socket);
    if (peer.is_open && !peer.outbox.empty()) writing.push_back(peer.socket);
  }
  Socket::wait(reading, writing, kPollMilliseconds);
  for (Peer& peer : peers_) peer.pump();
}

std::string Cluster::receive_from(int rank, double timeout_scale) {
  Peer& peer = peers_[rank];
  for (const Stopwatch waited; !peer.has_message() || !peer.outbox.empty(); wait_for_traffic()) {
    if (!peer.is_open) report_gone(rank);
    if (waited.seconds() > timeout_scale * deadline_seconds_) {
      throw std::runtime_error(
          fmt::format("rank {} waited {:g} s for rank {}; check that host and the network",
                      launch_.rank, timeout_scale * deadline_seconds_, rank));
    }
  }
  return peer.take_message();
}

std::map<int, std::string> Cluster::trade(const std::map<int, std::string_view>& messages,
                                          double timeout_scale) {
  if (!failure_.empty()) throw std::runtime_error(failure_);
  for (const auto& [rank, message] : messages) peers_[rank].post(message);
  std::map<int, std::string> answers;
  for (const auto& entry : messages)
    answers[entry.first] = receive_from(entry.first, timeout_scale);
  return answers;
}

std::vector<std::string> Cluster::gather(std::string_view message, double timeout_scale) {
  std::map<int, std::string_view> messages;
  for (int rank = 0; rank < launch_.size; ++rank) {
    if (rank != launch_.rank) messages[rank] = message;
  }
  std::vector<std::string> all(launch_.size);
  for (auto& [rank, answer] : trade(messages, timeout_scale)) all[rank] = std::move(answer);
  all[launch_.rank] = message;
  return all;
}

void Cluster::require_same(const Terms& terms) {
  const std::vector<std::string> all = gather(text_of_terms(terms));
  for (int rank = 1; rank < launch_.size; ++rank)
    require(all[rank] == all[0], "{}", describe_difference(all[0], all[rank], 0, rank));
}

void Cluster::check() {
  for (int rank = 0; rank < launch_.size; ++rank) {
    peers_[rank].pump();
    if (!peers_[rank].is_open) report_gone(rank);
  }
}

void Cluster::report_gone(int rank) {
  Peer& peer = peers_[rank];
  while (peer.has_message()) peer.take_message();
  failure_ = peer.inbox.size() > sizeof(Length) && value_in<Length>(peer.inbox) >= kFarewell
                 ? peer.inbox.substr(sizeof(Length))
                 : fmt::format("rank {} lost rank {}: its process ended, or the network failed",
                               launch_.rank, rank);
  throw std::runtime_error(failure_);
}

void Cluster::leave(std::string_view reason) noexcept {
  if (failure_.empty()) failure_ = fmt::format("rank {} stopped: {}", launch_.rank, reason);
  for (Peer& peer : peers_) {
    peer.post(failure_, true);
    peer.pump();
    peer = {};
  }
}

}  // namespace sparsp
