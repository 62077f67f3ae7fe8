#pragma once

#include <map>
#include <vector>

#include "transfer/launch.hpp"
#include "transfer/socket.hpp"

namespace sparsp {

/// The processes of a job, each joined to each by TCP. It carries what the hosts must agree on,
/// and brings word of a process that has gone. One thread uses it at a time.
class Cluster {
 public:
  /// Returns once all have joined. No wait lasts longer than `deadline_seconds`.
  Cluster(Launch launch, double deadline_seconds);
  void set_deadline(double seconds) { deadline_seconds_ = seconds; }

  [[nodiscard]] const Launch& launch() const { return launch_; }

  /// Sends each of these ranks its message, and returns the one that each of them sent us.
  /// `patience` multiplies the deadline.
  std::map<int, std::string> trade(const std::map<int, std::string_view>& messages,
                                   double patience = 1);
  /// [rank]: every process's message.
  std::vector<std::string> gather(std::string_view message, double patience = 1);
  /// Throws InvalidArgument unless every process names the same thing to run.
  void require_same(const std::string& description);

  /// Throws if another process has failed or gone.
  void check();
  /// Tells the others why this process stops. The cluster is of no use afterwards.
  void leave(std::string_view reason) noexcept;

 private:
  struct Peer {
    Socket socket;
    std::string inbox;
    std::string outbox;
    std::size_t sent = 0;
    bool is_open = true;

    void post(std::string_view message, bool is_farewell = false);
    /// Sends and receives what it can without waiting.
    void pump();
    [[nodiscard]] bool has_message() const;
    std::string take_message();
  };

  void join_as_first();
  void join_as_other();
  [[nodiscard]] Socket connect_to(int rank, const std::string& host, int port) const;
  /// Takes in the ranks above this one, and returns the port that each listens on.
  std::vector<int> admit(const Socket& listener);
  void greet(int rank, int port);
  std::string receive_from(int rank, double patience);
  void wait_for_traffic(int also_for = -1);
  [[noreturn]] void report_gone(int rank);

  Launch launch_;
  double deadline_seconds_;
  std::vector<Peer> peers_;
  std::string failure_;  ///< The first that any process had, as far as this one knows.
};

}  // namespace sparsp
