#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

#include "sparsp/errors.hpp"

namespace sparsp::hub {

/// The hub lacks what was asked for, or refuses it, or may not be asked.
class Unavailable : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// The hub gives no usable answer.
class Unreachable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A failure that another try may not meet.
class PassingFailure : public std::runtime_error {
 public:
  explicit PassingFailure(const std::string& what, double seconds = 0)
      : std::runtime_error(what), wait_seconds(seconds) {}

  double wait_seconds;  ///< What the server asked for, if anything.
};

struct HttpRequest {
  std::string url;
  /// Sent only to addresses with the scheme, host and port of `token_home`.
  std::string token;
  std::string token_home;
  std::uint64_t first_byte = 0;
  long timeout_seconds = 0;  ///< Without a byte.
  /// Takes the body of a success, with where each piece lies in the whole. It may throw.
  std::function<void(std::uint64_t offset, std::string_view piece)> on_body;
  /// Called at least once a second. It may throw.
  std::function<void()> on_tick;
};

struct HttpResponse {
  long status = 0;
  std::string next_page;
};

/// Follows redirects. Throws PassingFailure for a broken connection, or a busy or failing server.
HttpResponse http_get(const HttpRequest& request);

/// The hash under which the hub lists a file: SHA-256 if `is_large`, and otherwise Git's of a blob.
[[nodiscard]] std::string hash_of(std::string_view contents, bool is_large,
                                  const std::function<void()>& on_tick);

}  // namespace sparsp::hub
