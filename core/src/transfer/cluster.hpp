#pragma once

#include <map>
#include <vector>

#include "platform/socket.hpp"
#include "transfer/launch.hpp"

namespace sparsp {

/// The processes of a job, each joined to each by TCP. It carries what the hosts must agree on,
/// and brings word of a process that has gone. One thread uses it at a time.
class Cluster {
 public:
  /// By name, what the processes of one job have alike. Others may see the values.
  using Terms = std::map<std::string, std::string>;

  /// Returns once all have joined. A process with other terms is turned away, and throws
  /// InvalidArgument. No wait lasts longer than `deadline_seconds`.
  Cluster(Launch launch, Terms terms, double deadline_seconds);
  void set_deadline(double seconds) { deadline_seconds_ = seconds; }

  [[nodiscard]] const Launch& launch() const { return launch_; }

  /// Sends each of these ranks its message, and returns the one that each of them sent us.
  /// `timeout_scale` multiplies the deadline.
  std::map<int, std::string> trade(const std::map<int, std::string_view>& messages,
                                   double timeout_scale = 1);
  /// [rank]: every process's message.
  std::vector<std::string> gather(std::string_view message, double timeout_scale = 1);
  /// Throws InvalidArgument unless every process has the same.
  void require_same(const Terms& terms);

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
  /// Admits the caller or turns it away. False while it has yet to say who it is.
  bool answer(Peer& caller, std::vector<int>& ports);
  void greet(int rank, int port);
  std::string receive_from(int rank, double timeout_scale);
  void wait_for_traffic(const Socket& also_for = {});
  [[noreturn]] void report_gone(int rank);

  Launch launch_;
  Terms terms_;
  double deadline_seconds_;
  std::vector<Peer> peers_;
  std::string refusal_;  ///< Why the latest caller was turned away.
  std::string failure_;  ///< The first that any process had, as far as this one knows.
};

}  // namespace sparsp
