#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sparsp {

/// A TCP socket that never blocks.
class Socket {
 public:
  Socket() = default;

  /// On the address of `host` alone. Port 0 takes any free one.
  [[nodiscard]] static Socket listen(const std::string& host, int port);
  /// The address in digits.
  [[nodiscard]] static std::string address_of(const std::string& host);
  /// Nothing if no one answers within a moment.
  [[nodiscard]] static std::optional<Socket> connect(const std::string& host, int port);
  [[nodiscard]] std::optional<Socket> accept() const;

  /// Returns once one of `reading` has something to read or one of `writing` has room, or in time.
  static void wait(const std::vector<Socket>& reading, const std::vector<Socket>& writing,
                   int milliseconds);

  [[nodiscard]] bool is_set() const { return descriptor_ != nullptr; }
  [[nodiscard]] int port() const;
  [[nodiscard]] std::string own_host() const;
  [[nodiscard]] std::string peer_host() const;

  /// How many of the bytes went. None do once the other side has closed.
  [[nodiscard]] std::size_t send_some(std::string_view bytes) const;
  /// Appends what has arrived. False once the other side has closed.
  [[nodiscard]] bool receive_some(std::string& bytes) const;

 private:
  struct Descriptor {
    explicit Descriptor(int owned) : number(owned) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    int number;
  };

  explicit Socket(int descriptor);
  [[nodiscard]] int descriptor() const { return descriptor_ ? descriptor_->number : -1; }

  std::shared_ptr<const Descriptor> descriptor_;
};

}  // namespace sparsp
