#include "platform/socket.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

/// IPv4 if the host has it, so that both sides choose alike.
Addresses resolve(const char* host, int port, int family = AF_INET) {
  const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status = getaddrinfo(host, std::to_string(port).c_str(), &hints, &found);
  if (status != 0 && family == AF_INET) return resolve(host, port, AF_INET6);
  require(status == 0, "cannot find the host \"{}\": {}", host, gai_strerror(status));
  return {found, freeaddrinfo};
}

void switch_on(int descriptor, int level, int option) {
  const int on = 1;
  setsockopt(descriptor, level, option, &on, sizeof on);
}

std::pair<std::string, int> in_digits(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {};
  }
  return {host.data(), std::stoi(port.data())};
}

std::pair<std::string, int> end_of(int descriptor, decltype(getsockname)& get_name) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (get_name(descriptor, address, &size) != 0) return {};
  return in_digits(address, size);
}

}  // namespace

Socket::Descriptor::~Descriptor() { close(number); }

Socket::Socket(int descriptor) {
  if (descriptor < 0)
    throw std::system_error(errno, std::generic_category(), "cannot open a socket");
  descriptor_ = std::make_shared<Descriptor>(descriptor);
  switch_on(descriptor, IPPROTO_TCP, TCP_NODELAY);
}

Socket Socket::listen(const std::string& host, int port) {
  const Addresses address = resolve(host.c_str(), port);
  Socket listener(socket(address->ai_family, SOCK_STREAM | kFlags, 0));
  switch_on(listener.descriptor(), SOL_SOCKET, SO_REUSEADDR);
  if (bind(listener.descriptor(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(listener.descriptor(), SOMAXCONN) != 0) {
    throw std::runtime_error(fmt::format(
        "cannot listen at {} port {}: {}; check MASTER_ADDR, or choose another MASTER_PORT", host,
        port, std::generic_category().message(errno)));
  }
  return listener;
}

std::string Socket::address_of(const std::string& host) {
  const Addresses address = resolve(host.c_str(), 0);
  return in_digits(address->ai_addr, address->ai_addrlen).first;
}

std::optional<Socket> Socket::connect(const std::string& host, int port) {
  constexpr int kMilliseconds = 2000;
  const Addresses address = resolve(host.c_str(), port);
  Socket result(socket(address->ai_family, SOCK_STREAM | kFlags, 0));
  pollfd waiting{result.descriptor(), POLLOUT};
  const bool is_under_way =
      ::connect(waiting.fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS;
  if (!is_under_way || poll(&waiting, 1, kMilliseconds) != 1 || waiting.revents != POLLOUT)
    return std::nullopt;
  // Trying a local port again and again can join a socket to itself.
  if (end_of(waiting.fd, getsockname) == end_of(waiting.fd, getpeername)) return std::nullopt;
  return result;
}

std::optional<Socket> Socket::accept() const {
  const int accepted = accept4(descriptor(), nullptr, nullptr, kFlags);
  return accepted < 0 ? std::nullopt : std::optional(Socket(accepted));
}

void Socket::wait(const std::vector<Socket>& reading, const std::vector<Socket>& writing,
                  int milliseconds) {
  std::vector<pollfd> wanted;
  wanted.reserve(reading.size() + writing.size());
  for (const Socket& socket : reading) wanted.push_back({socket.descriptor(), POLLIN});
  for (const Socket& socket : writing) wanted.push_back({socket.descriptor(), POLLOUT});
  poll(wanted.data(), wanted.size(), milliseconds);
}

int Socket::port() const { return end_of(descriptor(), getsockname).second; }

std::string Socket::own_host() const { return end_of(descriptor(), getsockname).first; }

std::string Socket::peer_host() const { return end_of(descriptor(), getpeername).first; }

std::size_t Socket::send_some(std::string_view bytes) const {
  return std::max<ssize_t>(send(descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL), 0);
}

bool Socket::receive_some(std::string& bytes) const {
  std::array<char, 65'536> buffer;
  for (ssize_t count = 0; (count = recv(descriptor(), buffer.data(), buffer.size(), 0)) != 0;) {
    if (count < 0) return errno == EAGAIN || errno == EINTR;
    bytes.append(buffer.data(), count);
  }
  return false;
}

}  // namespace sparsp
